"""Training in PyTorch at its best: tensors in memory and a fused optimiser."""

from typing import Any

from benchmarks.harness import Trial
from benchmarks.workloads import L2, RATE, Workload

_ACTIVATIONS = {
    "relu": "ReLU",
    "tanh": "Tanh",
    "logistic": "Sigmoid",
    "leaky_relu": "LeakyReLU",
    "selu": "SELU",
    "gelu": "GELU",
    "silu": "SiLU",
}


def training(
    workload: Workload, compiled: bool = False, bfloat16: bool = False, device: str = "cpu"
) -> Trial:
    import torch
    from torch import nn

    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    inputs, labels = (torch.from_numpy(array).to(device) for array in workload.data())
    layers = [nn.Linear(*shape) for shape in workload.layer_shapes]
    activation = getattr(nn, _ACTIVATIONS[workload.activation])
    model = nn.Sequential(*[part for layer in layers for part in (layer, activation())][:-1]).to(
        device
    )
    binary = workload.sizes[-1] == 2
    targets = labels[:, None].float() if binary else labels
    criterion = nn.BCEWithLogitsLoss() if binary else nn.CrossEntropyLoss()

    def loss(x: Any, y: Any) -> Any:
        with torch.autocast(device, torch.bfloat16, enabled=bfloat16):
            if labels.ndim == 2:
                return nn.functional.mse_loss(model(x), y, reduction="sum") / (2 * len(x))
            return criterion(model(x), y)

    if compiled:
        torch.compiler.reset()
        loss = torch.compile(
            loss, dynamic=False, mode="default" if device == "cpu" else "reduce-overhead"
        )
    steps = workload.rows // workload.batch

    def run() -> float:
        for layer in layers:
            nn.init.xavier_uniform_(layer.weight)
        groups = [
            {"params": [layer.weight for layer in layers], "weight_decay": L2 / workload.batch},
            {"params": [layer.bias for layer in layers]},
        ]
        rule = torch.optim.Adam if workload.solver == "adam" else torch.optim.SGD
        optimizer = rule(groups, RATE, fused=True)
        for _ in range(workload.epochs):
            order = torch.randperm(workload.rows, device=device)
            for rows in order[: steps * workload.batch].view(steps, -1):
                optimizer.zero_grad()
                loss(inputs[rows], targets[rows]).backward()
                optimizer.step()
        layers[0].bias.sum().item()  # Waits for the device.
        return workload.epochs * steps * workload.batch

    def quality() -> float:
        z = model(inputs)
        if labels.ndim == 2:
            return nn.functional.mse_loss(z, labels).item()
        return ((z[:, 0] > 0 if binary else z.argmax(1)) == labels).float().mean().item()

    return Trial(run, quality)
