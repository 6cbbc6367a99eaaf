"""One denoising step of Stable Diffusion 2, from diffusers."""

import torch
from diffusers import UNet2DConditionModel

from harness.workloads.parts import Setup, Step

_GUIDANCE, _SIGMA_STEP = 7.5, -0.1


def stable_diffusion(setup: Setup) -> Step:
    widths, heads, context_width, side = setup.pick(
        ((320, 640, 1280, 1280), (5, 10, 20, 20), 1024, 96), ((32, 32, 64, 64), (2, 2, 4, 4), 32, 16)
    )
    unet = setup.model(
        lambda: UNet2DConditionModel(
            block_out_channels=widths,
            attention_head_dim=heads,
            cross_attention_dim=context_width,
            use_linear_projection=True,
        )
    )
    latent, context = setup.normal(1, 4, side, side), setup.normal(2, 77, context_width)
    timestep = torch.tensor(500).to(setup.device)

    def step() -> torch.Tensor:
        unguided, guided = unet(torch.cat([latent, latent]), timestep, context).sample.chunk(2)
        denoised: torch.Tensor = latent + _SIGMA_STEP * (unguided + _GUIDANCE * (guided - unguided))
        return denoised

    return step
