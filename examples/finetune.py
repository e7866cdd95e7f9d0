"""Fine-tune a mounted checkpoint, with workers that share one copy of the data. See pretrain.py."""

import argparse
from pathlib import Path

import torch
from pretrain import make_model
from torch.utils.data import DataLoader, Dataset

import ndfs


class SharedRows(Dataset[tuple[torch.Tensor, torch.Tensor]]):
    """Each worker maps the data itself: a tensor that is sent to a spawned worker is copied."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.count = len(ndfs.share(path, names=["labels"])["labels"])
        self.tensors: dict[str, torch.Tensor] = {}

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, row: int) -> tuple[torch.Tensor, torch.Tensor]:
        if not self.tensors:
            self.tensors = ndfs.share(self.path, framework="torch")
        return self.tensors["features"][row], self.tensors["labels"][row]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mount", type=Path, help="a mount of the folder that pretrain.py wrote")
    parser.add_argument("dest", help="where to save the result")
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--start-method", choices=["fork", "spawn"], default="fork")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()

    torch.manual_seed(0)
    model = make_model()
    # Training writes the weights, so they are loaded and not shared.
    weights = ndfs.load(options.mount / "pretrained.params", framework="torch", device=options.device)
    model.load_state_dict(weights, assign=True)
    optimizer = torch.optim.Adam(model.parameters())
    batches = DataLoader(
        SharedRows(options.mount / "data.safetensors"),
        batch_size=64,
        shuffle=True,
        num_workers=options.workers,
        multiprocessing_context=options.start_method,
        persistent_workers=True,
    )
    for epoch in range(options.epochs):
        total = 0.0
        for features, labels in batches:
            optimizer.zero_grad()
            loss = torch.nn.CrossEntropyLoss()(model(features.to(options.device)), labels.to(options.device))
            loss.backward()
            optimizer.step()
            total += loss.item()
        print(f"epoch {epoch}: loss {total / len(batches):.4f}")
    ndfs.save(options.dest, model.state_dict())


if __name__ == "__main__":
    main()
