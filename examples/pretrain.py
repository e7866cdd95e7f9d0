"""Write what finetune.py starts from: a small trained model, and data of a task that has drifted.

python examples/pretrain.py models     # or s3://bucket/models
ndfs mount models /mnt/m
python examples/finetune.py /mnt/m tuned.safetensors
"""

import argparse

import torch

import ndfs

CLASSES, FEATURES = 10, 64


def make_model() -> torch.nn.Module:
    return torch.nn.Sequential(torch.nn.Linear(FEATURES, 128), torch.nn.ReLU(), torch.nn.Linear(128, CLASSES))


def sample(centres: torch.Tensor, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    labels = torch.randint(CLASSES, (count,))
    return centres[labels] + 2 * torch.randn(count, FEATURES), labels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", help="an existing folder, or an s3:// or hdfs:// URL")
    folder = parser.parse_args().folder

    torch.manual_seed(0)
    centres = torch.randn(CLASSES, FEATURES)
    model = make_model()
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(200):
        features, labels = sample(centres, 64)
        optimizer.zero_grad()
        loss = torch.nn.CrossEntropyLoss()(model(features), labels)
        loss.backward()
        optimizer.step()
    ndfs.save(f"{folder}/pretrained.params", model.state_dict())

    features, labels = sample(0.5 * centres + torch.randn(CLASSES, FEATURES), 2048)
    ndfs.save(f"{folder}/data.safetensors", {"features": features, "labels": labels})


if __name__ == "__main__":
    main()
