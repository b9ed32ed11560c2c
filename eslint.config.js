import js from "@eslint/js";
import globals from "globals";
import typescript from "typescript-eslint";

export default typescript.config(
  { ignores: ["**/dist/", "**/target/", "pkg/src/generated/", ".*/"] },
  js.configs.recommended,
  typescript.configs.recommended,
  {
    // Tests and scripts run in Node and hand functions to a page, so one file sees both sets of globals.
    languageOptions: { globals: { ...globals.browser, ...globals.node } },
    rules: {
      eqeqeq: ["error", "smart"],
      "no-restricted-properties": ["error", { property: "innerHTML", message: "Users' text must stay text." }],
      "@typescript-eslint/no-unused-vars": ["error", { argsIgnorePattern: "^_", ignoreRestSiblings: true }],
    },
  },
);
