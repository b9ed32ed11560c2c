// Operators on the bits of integers. The device has none, so it takes a number apart by dividing.
import type { Value } from "../../graph/value.js";
import type { Call, Operator } from "../call.js";
import { Known } from "../known.js";
import { map } from "./elementwise.js";

/** The sum of the places at which both have a bit. The highest place of an i32 counts as -2³¹. */
function and({ tracing }: Call, a: Value, b: Value): Value {
  const places = tracing.value(Known.make([31], "i32", (bit) => 2 ** bit));
  const bitsOf = (x: Value) => x.cast("i32").unsqueeze(-1).floorDiv(places).remainder(2);
  const lower = bitsOf(a).mul(bitsOf(b)).mul(places).sum(-1);
  return lower.add(
    a
      .maximum(b)
      .lt(0)
      .mul(-(2 ** 31)),
  );
}

const bigOf = (x: number) => BigInt(Number.isInteger(x) ? x : 0);

const pairwise = (onDevice: (both: Value, a: Value, b: Value) => Value, onHost: (a: bigint, b: bigint) => bigint) =>
  map(
    2,
    ([a, b], call) => onDevice(and(call, a, b), a, b),
    (a, b) => Number(onHost(bigOf(a), bigOf(b))),
  );

export const BITWISE: Record<string, Operator> = {
  BitwiseAnd: pairwise(
    (both) => both,
    (a, b) => a & b,
  ),
  BitwiseOr: pairwise(
    (both, a, b) => a.sub(both).add(b),
    (a, b) => a | b,
  ),
  BitwiseXor: pairwise(
    (both, a, b) => a.sub(both).add(b.sub(both)),
    (a, b) => a ^ b,
  ),
  BitwiseNot: map(
    1,
    ([x]) => x.neg().sub(1),
    (x) => -x - 1,
  ),
};
