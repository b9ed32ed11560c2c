// Reads a model from a GGUF file, or from its parts. The first has the settings and the tokenizer.
import { core } from "../core/load.js";
import { RlxError } from "../errors.js";
import { type GgufHeader, withGgufHeader } from "../hub/gguf.js";
import type { Repository } from "../hub/repository.js";
import { ggufEncoder } from "../tokenizer/gguf.js";
import { ChatTemplate } from "./chat-template.js";
import { defaultsOfGguf } from "./defaults.js";
import type { Loading } from "./loading.js";
import type { Conventions } from "./prompt.js";

/** Gives how many tensors all the parts have together, if the file says. */
function checkPart(header: GgufHeader, at: number, count: number): number | undefined {
  const statedCount = header.get("split.count", "number") || 1;
  const statedAt = header.get("split.no", "number") ?? 0;
  if (statedCount === count && statedAt === at) return header.get("split.tensors.count", "number");
  const fact = `the file is part ${statedAt + 1} of ${statedCount}`;
  if (count > 1) throw new RlxError("format", `${fact}, but its name says ${at + 1} of ${count}`);
  const ending = `-00001-of-${String(statedCount).padStart(5, "0")}.gguf`;
  throw new RlxError(
    "format",
    `${fact}: give all the parts under their own names, of which the first ends in ${ending}`,
  );
}

function conventionsOf(header: GgufHeader): Conventions {
  const encoder = ggufEncoder(header);
  const template = header.get("tokenizer.chat_template", "string");
  return {
    encoder,
    template: template ? new ChatTemplate(template) : undefined,
    defaults: defaultsOfGguf(header, encoder),
  };
}

/** A part that is missing, cut off or another model's is found before any weights are downloaded. */
async function checkParts(repository: Repository, files: string[]): Promise<void> {
  const totals = new Set<number | undefined>();
  let found = 0;
  for (const [at, file] of files.entries()) {
    await repository.start(file, (body) =>
      withGgufHeader(body, (header) => {
        totals.add(checkPart(header, at, files.length));
        const tensors = header.tensors();
        body.expectSize(tensors.at(-1)?.end ?? 0);
        found += tensors.length;
      }),
    );
  }
  const wrong = [...totals].find((total) => total !== undefined && total !== found);
  if (wrong === undefined) return;
  const counts = `they have ${found} tensors, and one of them says ${wrong}`;
  throw new RlxError("format", `the parts of ${files[0]} do not belong together: ${counts}`);
}

export async function readGguf(repository: Repository, files: string[], loading: Loading): Promise<Conventions> {
  if (files.length > 1) await checkParts(repository, files);
  let conventions!: Conventions;
  for (const [at, file] of files.entries()) {
    await repository.stream(file, async (body) => {
      const tensors = await withGgufHeader(body, (header) => {
        checkPart(header, at, files.length);
        if (at === 0) {
          loading.describe((session, length) => core.LanguageHandle.from_gguf(session, header.handle, length));
          conventions = conventionsOf(header);
        }
        return header.tensors();
      });
      await loading.read(body, tensors);
      // Padding follows the last tensor.
      await body.skipRest();
    });
  }
  return conventions;
}
