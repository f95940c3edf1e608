"""AGW (Ye et al., TPAMI 2021) is a ResNet-50 with non-local blocks and GeM pooling."""

import torch
from timm.models.resnet import Bottleneck, ResNet
from torch import Tensor, nn

from mome.config import model as schema


class NonLocal(nn.Module):
    """Adds to each position the others' values, weighted by a dot product. It adds 0 at first."""

    def __init__(self, channels: int, inner: int) -> None:
        super().__init__()
        self.theta, self.phi, self.g = (nn.Conv2d(channels, inner, 1) for _ in range(3))
        self.out = nn.Conv2d(inner, channels, 1)
        self.norm = nn.BatchNorm2d(channels)
        nn.init.zeros_(self.norm.weight)

    def forward(self, x: Tensor) -> Tensor:
        theta, phi, g = (layer(x).flatten(2) for layer in (self.theta, self.phi, self.g))
        # With no softmax the product associates, so no position-by-position matrix is needed.
        mixed = (g @ phi.mT / g.shape[2]) @ theta
        return x + self.norm(self.out(mixed.unflatten(2, x.shape[2:])))


def generalised_mean(grid: Tensor, power: Tensor) -> Tensor:
    return grid.float().clamp(min=1e-6).pow(power).mean((2, 3)).pow(1 / power)


class AGW(nn.Module):
    """Returns the feature after its BNNeck, which retrieval reads, and then the one before it."""

    def __init__(self, settings: schema.AGW) -> None:
        super().__init__()
        channels = tuple(settings.width * 2**stage for stage in range(4))
        self.net = ResNet(Bottleneck, tuple(settings.blocks), num_classes=0, channels=channels)  # type: ignore[arg-type]
        self.stages = [self.net.get_submodule(f"layer{number}") for number in (1, 2, 3, 4)]
        for layer in self.stages[-1].modules():
            if isinstance(layer, nn.Conv2d):
                layer.stride = (1, 1)
        self.non_local = nn.ModuleDict(
            {
                f"{stage}_{block}": NonLocal(4 * channels[stage], settings.inner_width)
                for stage, blocks in enumerate(settings.blocks)
                for block in range(blocks - settings.non_local[stage], blocks)
            }
        )
        self.widths = [4 * channels[-1]]
        self.power = nn.Parameter(torch.tensor([3.0]))
        self.neck = nn.BatchNorm1d(self.widths[0])
        self.neck.register_parameter("bias", None)

    def forward(self, images: Tensor, cameras: Tensor | None = None) -> list[Tensor]:
        x = self.net.maxpool(self.net.bn1(self.net.conv1(images)))  # AGW's stem has no ReLU.
        for stage, blocks in enumerate(self.stages):
            for number, block in enumerate(blocks.children()):
                x = block(x)
                if f"{stage}_{number}" in self.non_local:
                    x = self.non_local[f"{stage}_{number}"](x)
        pooled = generalised_mean(x, self.power)
        return [self.neck(pooled), pooled]
