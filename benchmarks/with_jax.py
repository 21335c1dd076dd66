"""Training in JAX at its best: a whole epoch under `jit` and `lax.scan`."""

from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import Trial
from benchmarks.workloads import L2, RATE, Workload


def adam_step(state: Any, gradients: Any) -> Any:
    """The state is the weights, their two moments, and the steps taken."""
    import jax
    import jax.numpy as jnp

    layers, means, squares, count = state
    count += 1
    size = RATE * jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
    means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, gradients)
    squares = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, squares, gradients)
    layers = jax.tree.map(
        lambda w, m, v: w - size * m / (jnp.sqrt(v) + 1e-8), layers, means, squares
    )
    return layers, means, squares, count


def training(workload: Workload, bfloat16: bool = False) -> Trial:
    import jax
    import jax.numpy as jnp

    names = {"logistic": jax.nn.sigmoid, "gelu": partial(jax.nn.gelu, approximate=False)}
    activation = names.get(workload.activation) or getattr(jax.nn, workload.activation)
    inputs, labels = map(jnp.asarray, workload.data())
    random = np.random.default_rng(0)
    steps = workload.rows // workload.batch

    def logits(layers: Any, x: Any) -> Any:
        for index, (weights, bias) in enumerate(layers):
            x = activation(x) if index else x
            if bfloat16:
                x, weights = x.astype(jnp.bfloat16), weights.astype(jnp.bfloat16)
            x = jnp.dot(x, weights, preferred_element_type=jnp.float32) + bias
        return x

    def loss(layers: Any, x: Any, y: Any) -> Any:
        z = logits(layers, x)
        if y.ndim == 2:
            return 0.5 * jnp.sum((z - y) ** 2) / len(z)
        if z.shape[1] == 1:
            return jnp.mean(jax.nn.softplus(z[:, 0]) - y * z[:, 0])
        return -jnp.mean(jnp.take_along_axis(jax.nn.log_softmax(z), y[:, None], axis=1))

    def step(x: Any, y: Any, state: Any, rows: Any) -> Any:
        layers = state[0]
        value, gradients = jax.value_and_grad(loss)(layers, x[rows], y[rows])
        gradients = [
            (dw + L2 / workload.batch * w, db)
            for (dw, db), (w, _) in zip(gradients, layers, strict=True)
        ]
        if workload.solver == "sgd":
            return (jax.tree.map(lambda w, g: w - RATE * g, layers, gradients), *state[1:]), value
        return adam_step(state, gradients), value

    @partial(jax.jit, donate_argnums=0)
    def epoch(state: Any, x: Any, y: Any, batches: Any) -> Any:
        return jax.lax.scan(partial(step, x, y), state, batches)

    def initial(shape: tuple[int, int]) -> Any:
        bound = np.sqrt(6 / sum(shape))
        return tuple(random.uniform(-bound, bound, s).astype("f") for s in (shape, shape[1]))

    start = list(map(initial, workload.layer_shapes))
    zeros = jax.tree.map(np.zeros_like, start)
    trained = []

    def run() -> float:
        state = jax.tree.map(jnp.array, (start, zeros, zeros, np.float32(0)))
        for _ in range(workload.epochs):
            order = random.permutation(workload.rows)[: steps * workload.batch].astype(np.int32)
            state, _ = epoch(state, inputs, labels, order.reshape(steps, -1))
        trained[:] = jax.block_until_ready(state[0])
        return workload.epochs * steps * workload.batch

    def quality() -> float:
        z = logits(trained, inputs)
        if labels.ndim == 2:
            return jnp.mean((z - labels) ** 2)
        return jnp.mean((z[:, 0] > 0 if z.shape[1] == 1 else z.argmax(1)) == labels)

    return Trial(run, quality)
