"""The image encoder: a timm pyramid or plain ViT, tapped at three depths."""

from collections.abc import Sequence
from typing import Any

import timm
import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.layers import resample_abs_pos_embed
from timm.models.vision_transformer import VisionTransformer, checkpoint_filter_fn
from torch import Tensor, nn
from torch.nn import functional as F

from polypengine.errors import UserError


class Encoder(nn.Module):
    """A timm backbone that turns pictures into three feature maps, which are called taps."""

    mean: Tensor
    std: Tensor

    def __init__(self, name: str, size: int, *, pretrained: bool = False, drop_path: float = 0):
        super().__init__()
        # timm also takes `hf-hub:` addresses, which a model file must not be able to name.
        if ":" in name or not timm.is_model(name):
            raise UserError(f"timm has no encoder called {name!r}")
        self.is_plain = name.startswith(("vit_", "deit"))
        options: dict[str, Any] = {"pretrained": pretrained, "drop_path_rate": drop_path}
        self.backbone: Any
        if self.is_plain:
            self.backbone = timm.create_model(name, img_size=size, num_classes=0, **options)
            if not isinstance(self.backbone, VisionTransformer):
                raise UserError(f"{name} is neither a plain ViT nor a pyramid")
            depth = len(self.backbone.blocks)
            self.tapped = [depth - 5, depth - 3, depth - 1]
            self.channels = [self.backbone.embed_dim] * 3
            self.stride = 2 * self.backbone.patch_embed.patch_size[0]
        else:
            self.backbone = timm.create_model(
                name, features_only=True, out_indices=(-3, -2, -1), **options
            )
            self.channels = self.backbone.feature_info.channels()
            fine, _, self.stride = self.backbone.feature_info.reduction()
            if self.stride != 4 * fine:
                raise UserError(f"{name} is neither a plain ViT nor a pyramid")
        if size % self.stride:
            raise UserError(f"{name} needs an input size that is a multiple of {self.stride}")
        for key, values in (("mean", IMAGENET_DEFAULT_MEAN), ("std", IMAGENET_DEFAULT_STD)):
            self.register_buffer(key, 255 * torch.tensor(values).view(3, 1, 1), persistent=False)

    def forward(self, pictures: Tensor) -> list[Tensor]:
        """uint8 RGB (B, S, S, 3) to three maps (B, C, h, w), shallowest first."""
        if not self.is_plain:
            return list(self.backbone(self._normalised(pictures)))
        return [self.as_tap(state) for state in self.states(pictures, self.tapped)]

    def states(self, pictures: Tensor, blocks: Sequence[int]) -> list[Tensor]:
        """A plain ViT's tokens (B, N, C) after each of these blocks, in rising order."""
        vit = self.backbone
        embedded = vit.norm_pre(vit._pos_embed(vit.patch_embed(self._normalised(pictures))))
        return self.states_after(embedded, -1, blocks)

    def states_after(self, state: Tensor, done: int, blocks: Sequence[int]) -> list[Tensor]:
        """`states`, continuing from the state after block ``done``."""
        states = []
        for number in range(done + 1, max(blocks) + 1):
            state = self.backbone.blocks[number](state)
            if number in blocks:
                states.append(state)
        return states

    def screen_states(self, pictures: Tensor) -> list[Tensor]:
        """The tapped `states` for pictures (B, s, s, 3) that are smaller than the input size."""
        vit = self.backbone
        patches = vit.patch_embed.proj(self._normalised(pictures)).flatten(2).transpose(1, 2)
        tokens = torch.cat([vit.cls_token.expand(len(patches), -1, -1), patches], dim=1)
        return self.states_after(tokens + self.positions(pictures.shape[1]), -1, self.tapped)

    def positions(self, side: int) -> Tensor:
        """A plain ViT's position embedding (1, N, C), resampled for pictures of this side."""
        vit = self.backbone
        grid = [side // vit.patch_embed.patch_size[0]] * 2
        positions: Tensor = resample_abs_pos_embed(
            vit.pos_embed, grid, num_prefix_tokens=vit.num_prefix_tokens
        )
        return positions

    def as_tap(self, state: Tensor) -> Tensor:
        """A state (B, N, C) to a map (B, C, h, w) of its patches, through the final norm."""
        vit = self.backbone
        patches: Tensor = vit.norm(state[:, vit.num_prefix_tokens :])
        return patches.reshape(len(state), *vit.patch_embed.grid_size, -1).permute(0, 3, 1, 2)

    def _normalised(self, pictures: Tensor) -> Tensor:
        return (pictures.permute(0, 3, 1, 2).float() - self.mean) / self.std

    def adapt_weights(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """Fit a timm model's weights to this input size, and drop its classifier."""
        wanted = self.backbone.state_dict().keys()
        if self.is_plain:
            weights = {name: tensor.float() for name, tensor in weights.items()}
            weights = checkpoint_filter_fn(weights, self.backbone)
        else:
            # timm's feature wrapper may flatten `stages.0.x` to `stages_0.x`.
            weights = {k if k in wanted else k.replace(".", "_", 1): v for k, v in weights.items()}
        return {name: tensor for name, tensor in weights.items() if name in wanted}

    def depth_groups(self) -> list[list[nn.Parameter]]:
        """The parameters from the last block back to the first, for a falling learning rate."""
        if not self.is_plain:
            return [list(self.parameters())]
        blocks = [list(block.parameters()) for block in reversed(self.backbone.blocks)]
        blocks[0] += self.backbone.norm.parameters()
        placed = {id(parameter) for block in blocks for parameter in block}
        return [*blocks, [p for p in self.parameters() if id(p) not in placed]]


def enlarged_state(state: Tensor, grid: int) -> Tensor:
    """A state (B, 1 + n * n, C) with its patches resampled to ``grid`` by ``grid``."""
    side = round((state.shape[1] - 1) ** 0.5)
    patches = state[:, 1:].unflatten(1, (side, side)).permute(0, 3, 1, 2)
    patches = F.interpolate(patches, (grid, grid), mode="bilinear")
    return torch.cat([state[:, :1], patches.permute(0, 2, 3, 1).flatten(1, 2)], dim=1)
