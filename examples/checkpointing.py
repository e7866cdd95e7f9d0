"""Train, save every few steps into a new folder, and resume from the last whole save.

It is an ordinary PyTorch script, and the output may be any folder.
"""

import argparse
import shutil
from pathlib import Path

import torch

CLASSES, FEATURES = 10, 64
# A save counts only once this file is in its folder.
MARKER = "complete"


def whole_saves(output: Path) -> list[Path]:
    return sorted(marker.parent for marker in output.glob(f"step-*/{MARKER}"))


def save(folder: Path, step: int, model: torch.nn.Module, optimizer: torch.optim.Optimizer) -> None:
    folder.mkdir(exist_ok=True)  # a run that was killed may have begun it
    torch.save(model.state_dict(), folder / "model.pt")
    rest = {"step": step, "optimizer": optimizer.state_dict(), "random": torch.get_rng_state()}
    torch.save(rest, folder / "trainer.pt")
    (folder / MARKER).write_text(f"{step}\n")


def resume(folder: Path, model: torch.nn.Module, optimizer: torch.optim.Optimizer) -> int:
    model.load_state_dict(torch.load(folder / "model.pt"))
    rest = torch.load(folder / "trainer.pt")
    optimizer.load_state_dict(rest["optimizer"])
    torch.set_rng_state(rest["random"])
    return int(rest["step"])


def delete_old(output: Path, keep: int) -> None:
    oldest_kept = whole_saves(output)[-keep:][0]
    for folder in sorted(output.glob("step-*")):
        if folder < oldest_kept:
            # The marker goes first, so that half a save never looks whole.
            (folder / MARKER).unlink(missing_ok=True)
            shutil.rmtree(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the folder for the saves and the log")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--save-every", type=int, default=20, metavar="STEPS")
    parser.add_argument("--keep", type=int, default=2, metavar="SAVES")
    options = parser.parse_args()
    if min(options.save_every, options.keep) < 1:
        parser.error("--save-every and --keep must be at least 1")

    torch.manual_seed(0)
    centres = torch.randn(CLASSES, FEATURES)
    model = torch.nn.Sequential(
        torch.nn.Linear(FEATURES, 128), torch.nn.ReLU(), torch.nn.Linear(128, CLASSES)
    )
    optimizer = torch.optim.Adam(model.parameters())

    options.output.mkdir(parents=True, exist_ok=True)
    done = 0
    if saves := whole_saves(options.output):
        done = resume(saves[-1], model, optimizer)
        print(f"resumed from {saves[-1].name}")

    for step in range(done + 1, options.steps + 1):
        labels = torch.randint(CLASSES, (64,))
        features = centres[labels] + 2 * torch.randn(len(labels), FEATURES)
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(features), labels)
        loss.backward()
        optimizer.step()
        if step % options.save_every == 0 or step == options.steps:
            save(options.output / f"step-{step:08}", step, model, optimizer)
            delete_old(options.output, options.keep)
            with open(options.output / "train.log", "a") as log:
                print(f"step {step}: loss {loss.item():.4f}", file=log)


if __name__ == "__main__":
    main()
