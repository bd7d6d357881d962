"""upn.h's ranker, written with PyTorch's own layers. A fixture and a benchmark use it."""
import dataclasses

import torch
from torch import nn


@dataclasses.dataclass
class Shape:
    channels: int  # of the picture
    widths: list[int]
    blocks: int
    max_pool: bool
    encoder: int
    film_early: bool
    hidden: list[int]
    action_dim: int = 3
    theta_dim: int = 2


def convolution(given: int, made: int, window: int, stride: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(given, made, window, stride, window // 2, bias=False),
                         nn.GroupNorm(made // 8, made))


def mlp(*widths: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for given, made in zip(widths, widths[1:]):
        layers += [nn.Linear(given, made), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers[:-1])


class Block(nn.Module):
    def __init__(self, given: int, made: int, stride: int) -> None:
        super().__init__()
        self.skip = convolution(given, made, 1, stride) if stride > 1 else nn.Identity()
        self.inner = nn.Sequential(convolution(given, made, 3, stride), nn.ReLU(inplace=True),
                                   convolution(made, made, 3, 1))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.relu(self.inner(x) + self.skip(x))


class Ranker(nn.Module):
    """Its parameters are in upn.h's order."""

    def __init__(self, s: Shape) -> None:
        super().__init__()
        stem = convolution(s.channels, s.widths[0], 7, 2)
        parts: list[nn.Module] = [nn.Sequential(stem, nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1))]
        for stage, made in enumerate(s.widths):
            first = Block(s.widths[max(stage - 1, 0)], made, 2 if stage else 1)
            parts.append(nn.Sequential(first, *(Block(made, made, 1) for _ in range(1, s.blocks))))
        parts.append(nn.AdaptiveMaxPool2d(1) if s.max_pool else nn.AdaptiveAvgPool2d(1))
        split = len(parts) - 2 * s.film_early
        self.before, self.after = nn.Sequential(*parts[:split]), nn.Sequential(*parts[split:])
        film = 2 * s.widths[-1 - s.film_early]
        self.action = mlp(s.action_dim, s.encoder, film)
        self.theta = mlp(s.theta_dim, s.encoder, film)
        self.head = mlp(s.widths[-1], *s.hidden, 1)

    def forward(self, pictures: torch.Tensor, actions: torch.Tensor,
                thetas: torch.Tensor) -> torch.Tensor:
        """Log odds [scenes, samples]. Each picture is encoded once for all its samples."""
        gamma, beta = (self.action(actions) + self.theta(thetas))[..., None, None].chunk(2, dim=2)
        filmed = torch.addcmul(beta, 1 + gamma, self.before(pictures)[:, None])
        return self.head(self.after(filmed.flatten(0, 1)).flatten(1)).view(actions.shape[:2])
