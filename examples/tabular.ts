// A table with numeric and categorical columns, as a model with named inputs: which customers will leave?
import Rlx, { type Backend, type Layers, type Named, type Value } from "rlx";

const PLANS = ["basic", "family", "business"];

export interface Customer {
  plan: string;
  months: number;
  complaints: number;
  left: boolean;
}

function classifier({ plan, numbers }: Named<Value>, nn: Layers): Value {
  const features = nn.g.concat([nn.embedding("plan", plan, PLANS.length, 4), nn.batchNorm("scale", numbers)], 1);
  return nn.linear("out", nn.linear("hidden", features, 16).relu(), 2);
}

export async function trainTabular(customers: Customer[], options: { backend?: Backend; epochs?: number } = {}) {
  const { backend, epochs = 20 } = options;
  const count = customers.length;
  const x = {
    plan: { data: customers.map(({ plan }) => PLANS.indexOf(plan)), shape: [count] },
    numbers: { data: customers.flatMap(({ months, complaints }) => [months, complaints]), shape: [count, 2] },
  };
  const y = { data: customers.map(({ left }) => Number(left)), shape: [count] };

  const rlx = await Rlx.init();
  using model = rlx.model(classifier, {
    inputs: { plan: { shape: [], dtype: "i32" }, numbers: { shape: [2] } },
    backend,
    seed: 1,
  });
  // Fewer customers leave than stay, so each of them counts double.
  const trainer = model.trainer({ loss: "crossEntropy", classWeights: [1, 2], optimizer: "adamw", lr: 0.02 });
  const history = await trainer.fit({ x, y }, { epochs, batchSize: 64, validationSplit: 0.2 });
  return { validation: history[epochs - 1].validation, logits: await model.predict(x) };
}
