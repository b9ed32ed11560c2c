// A chunk of its own, with only the part of the library that is used.
export { Template } from "@huggingface/jinja";
