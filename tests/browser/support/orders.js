// A task to teach: from a sentence that orders goods to a fixed JSON form. The examples are made from patterns. An
// exam's orders are all new, and a third of its patterns are never taught.
const words = (text) => text.split(" ");

const INSTRUCTION = 'Answer with JSON: {"item": ..., "count": ..., "city": ..., "day": ...}';
const DAYS = words("Monday Tuesday Wednesday Thursday Friday Saturday Sunday");

const TAUGHT = {
  items: words(
    "mugs lamps chairs pencils towels kettles helmets candles ladders blankets spoons drills tents rugs mirrors " +
      "batteries notebooks shovels pillows buckets jackets printers bottles hammers plates cables brooms stools " +
      "clocks baskets",
  ),
  cities: words(
    "Lisbon Oslo Madrid Dublin Vienna Prague Cairo Lima Toronto Denver Osaka Nairobi Perth Glasgow Naples Seattle " +
      "Munich Lyon Krakow Bergen Houston Quito Ankara Manila Geneva Leeds Porto Dallas Seoul Turin",
  ),
  patterns: [
    "Send COUNT ITEM to CITY by DAY.",
    "We need COUNT ITEM in CITY on DAY.",
    "On DAY, deliver COUNT ITEM to our shop in CITY.",
    "Could you ship COUNT ITEM to CITY? They must arrive by DAY.",
    "The CITY office has run out of ITEM, so bring COUNT on DAY.",
    "Order for CITY: COUNT ITEM, due DAY.",
    "By DAY I would like COUNT ITEM delivered to CITY, please.",
    "Hello! Please get COUNT ITEM over to CITY before DAY. Thanks.",
  ],
};

const UNTAUGHT = {
  items: words("sofas gloves bowls scarves radios forks tables boots cameras curtains barrels whistles"),
  cities: words("Berlin Paris Boston Athens Sydney Warsaw Chicago Milan Zurich Bristol Mumbai Helsinki"),
  patterns: [
    ...TAUGHT.patterns,
    "A customer in CITY wants COUNT ITEM for DAY.",
    "This DAY, COUNT ITEM should go to CITY.",
    "Put COUNT ITEM on the lorry to CITY on DAY.",
    "Our CITY store asks for COUNT ITEM by DAY.",
  ],
};

/** Conversations of an instruction, an order and its form. */
function conversations(length, { items, cities, patterns }, seed) {
  let state = seed;
  const below = (limit) => (state = (state * 48271) % 2147483647) % limit;
  const pick = (list) => list[below(list.length)];
  return Array.from({ length }, (_, at) => {
    const form = { item: pick(items), count: 2 + below(98), city: pick(cities), day: pick(DAYS) };
    const order = patterns[at % patterns.length].replace(/ITEM|COUNT|CITY|DAY/g, (key) => form[key.toLowerCase()]);
    return [
      { role: "system", content: INSTRUCTION },
      { role: "user", content: order },
      { role: "assistant", content: JSON.stringify(form) },
    ];
  });
}

export const LESSONS = conversations(100, TAUGHT, 1);
export const EXAM = conversations(60, { ...TAUGHT, patterns: UNTAUGHT.patterns }, 777);
/** Its goods and towns are new as well. */
export const HARDER_EXAM = conversations(60, UNTAUGHT, 1);

/** Right if it holds a JSON object with exactly the form's values, however that is spaced, and whatever is around it. */
function isRight(answer, expected) {
  try {
    const form = JSON.parse(answer.match(/\{.*?\}/s)[0]);
    const fields = Object.entries(JSON.parse(expected));
    return Object.keys(form).length === fields.length && fields.every(([key, value]) => `${form[key]}` === `${value}`);
  } catch {
    return false;
  }
}

/** The share of an exam that the model gets right. */
export async function examine(model, exam) {
  let right = 0;
  for (const messages of exam) {
    const { text } = await model.generate(messages.slice(0, -1), { temperature: 0, maxTokens: 48 });
    right += Number(isRight(text, messages.at(-1).content));
  }
  return right / exam.length;
}
