"""Keeps a tensor on the GPU under a name, and maps it with no copy. Needs a GPU. Prints True."""

import torch

import peercopy

client = peercopy.Client()
with peercopy.torch.pool(client):
    weights = torch.randn(1024, 1024, device="cuda")
client.put("weights", weights)  # Waits for randn(), on the current stream.

mapped = torch.from_dlpack(client.map("weights").view(torch.float32, (1024, 1024)))
print(torch.equal(mapped, weights))
client.free("weights")
