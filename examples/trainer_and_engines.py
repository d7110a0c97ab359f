"""A trainer publishes weights while two engines keep serving. Neither ever sees two steps mixed."""

import multiprocessing

import numpy as np

import peercopy

LAYERS, STEPS = 8, 50
LABELS = {"model": "toy", "layers": str(LAYERS)}


def train() -> None:
    with peercopy.Client() as client:
        for step in range(1, STEPS + 1):
            weights = {f"layer{i}": np.full((256, 256), step, "float32") for i in range(LAYERS)}
            # NumPy reads host memory only. For a model on a GPU, see peercopy.torch.
            client.publish("weights", weights, LABELS, host=True)


def serve() -> None:
    with peercopy.Client() as client:
        client.wait_generation("weights", 1)
        step = 0
        while step < STEPS:
            # No copy is made, and these stay as they are however often the name moves on.
            attached = client.attach("weights", expect=LABELS)
            layers = [np.asarray(layer) for layer in attached.tensors.values()]
            step = layers[0][0, 0]
            assert all((layer == step).all() for layer in layers)
        print(f"served up to step {step:.0f}", flush=True)


if __name__ == "__main__":
    start = multiprocessing.get_context("spawn").Process
    processes = [start(target=work) for work in (serve, serve, train)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    peercopy.Client().free("weights")
    raise SystemExit(any(process.exitcode for process in processes))
