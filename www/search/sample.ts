export const SAMPLE_QUERY = "my bread does not rise";

export const SAMPLE = `
Yeast is slow in a cold kitchen. If the dough has not doubled after an hour, move the bowl somewhere warm and wait.

A bicycle chain that skips under load is usually worn. Replace it before it grinds down the sprockets too.

Yellow leaves on a house plant most often mean too much water. Let the top of the soil dry out between waterings.

Keep three copies of any file you care about, on two kinds of storage, with one of them in another building.

To sleep better, get up at the same time every day, and drink no coffee after lunch.

Tides come from the pull of the Moon and the Sun. They are strongest when the two line up, at new and full moon.

Put a little of each month's pay aside until you have enough to live on for three months without income.

A dripping tap normally needs only a new washer. Shut off the water supply before you unscrew anything.

Puppies learn fastest from short sessions and quick rewards. Praise what you want, and ignore what you do not.

On a long flight east, seek morning light after you land. It moves the body's clock forward sooner.
`;
