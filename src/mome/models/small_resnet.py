"""This ResNet-18 is for images of 32 or 64 pixels, with a 3 x 3 stem and no max-pooling."""

from timm.models.resnet import BasicBlock, downsample_conv
from torch import Tensor, nn

from mome.config import model as schema


class SmallResNet(nn.Module):
    def __init__(self, settings: schema.SmallResNet) -> None:
        super().__init__()
        width = settings.width
        stem = nn.Conv2d(3, width, 3, settings.stem_stride, 1, bias=False)
        self.stem = nn.Sequential(stem, nn.BatchNorm2d(width), nn.ReLU(inplace=True))
        self.blocks = nn.Sequential()
        for stage, count in enumerate(settings.blocks):
            if stage:
                shortcut = downsample_conv(width, 2 * width, 1, stride=2)
                self.blocks.append(BasicBlock(width, 2 * width, 2, shortcut))
                width *= 2
            self.blocks.extend(BasicBlock(width, width) for _ in range(count - bool(stage)))
        self.widths = [width]

    def forward(self, images: Tensor, cameras: Tensor | None = None) -> list[Tensor]:
        return [self.blocks(self.stem(images)).float().mean((2, 3))]
