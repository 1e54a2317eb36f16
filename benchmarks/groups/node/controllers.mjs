// The answers of controllers.py, with no Python.

const VECTORS = Array.from({ length: 160 }, (_, row) =>
  Float32Array.from({ length: 384 }, (_, at) => (((row * 384 + at) * 7919) % 10007) / 10007 - 0.5),
);

const controller = (answer) => ({ create: () => ({ invoke: async (inputs) => answer(inputs) }) });

export const greeting = controller(({ name }) => ({
  message: `Hello, ${name}!`,
  length: name.length,
}));

export const embeddings = controller(({ count }) => ({
  embeddings: VECTORS.slice(0, Number(count)).map((vector) => Array.from(vector)),
}));
