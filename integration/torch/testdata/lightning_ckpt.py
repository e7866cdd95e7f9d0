"""Writes lightning.ckpt in the current folder. Needs pytorch-lightning, which the tests do not."""

import pytorch_lightning as pl
import torch


class Net(pl.LightningModule):
    def __init__(self, width, lr):
        super().__init__()
        self.save_hyperparameters()
        self.layers = torch.nn.Sequential(torch.nn.Linear(3, width), torch.nn.BatchNorm1d(width))

    def training_step(self, batch, _):
        loss = self.layers(batch).square().mean()
        self.log("loss", loss)
        return loss

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), lr=self.hparams.lr)
        return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 1)]


torch.manual_seed(0)
best = pl.callbacks.ModelCheckpoint(filename="best", monitor="loss")
trainer = pl.Trainer(max_epochs=2, logger=False, callbacks=[best], default_root_dir="/tmp/runs")
trainer.fit(Net(width=4, lr=0.01), torch.utils.data.DataLoader(torch.randn(8, 3), batch_size=4))
trainer.save_checkpoint("lightning.ckpt")
