"""A Lightning run on two processes, whose logged R² is that of all the rows."""

import os

import lightning
import torch
from torch.utils.data import DataLoader, TensorDataset

import streamr2 as sr
from streamr2.torch import R2Score

X = torch.linspace(0, 1, 100)[:, None]
Y = 2 * X + torch.sin(40 * X) / 4


class Line(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.line, self.r2 = torch.nn.Linear(1, 1), R2Score()

    def training_step(self, batch):
        return torch.nn.functional.mse_loss(self.line(batch[0]), batch[1])

    def validation_step(self, batch):
        self.r2(self.line(batch[0]), batch[1])
        self.log("r2", self.r2)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.3)

    def train_dataloader(self):
        return DataLoader(TensorDataset(X[self.global_rank :: 2], Y[self.global_rank :: 2]), 10)

    def val_dataloader(self):
        # Uneven shares, each of which ends with a batch of one row.
        rows = slice(0, 71) if self.global_rank == 0 else slice(71, 100)
        return DataLoader(TensorDataset(X[rows], Y[rows]), 7)


if __name__ == "__main__":
    os.environ |= {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = lightning.Trainer(
        accelerator="cpu", devices=2, max_epochs=5, use_distributed_sampler=False, **quiet
    )
    trainer.fit(model := Line())
    if trainer.is_global_zero:
        print(f"logged R² {trainer.callback_metrics['r2']:.5f}")
        print(f"direct R² {sr.score(Y, model.line(X).detach()).r2:.5f}")
