"""Fills a buffer in place, publishes it, and maps it by name. Prints 499500.0."""

import numpy as np

import peercopy

with peercopy.Client() as client, client.alloc(4000, host=True) as draft:
    np.asarray(draft.view("float32"))[:] = np.arange(1000)
    draft.publish("numbers")

# Any process may do this part, even after the first has exited.
with peercopy.Client() as client:
    numbers = np.asarray(client.map("numbers").view("float32", (10, 100)))
    print(numbers.sum())
    client.free("numbers")
