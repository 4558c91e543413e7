import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["**/target/", ".venv/"] },
  js.configs.recommended,
  { files: ["tests/**"], languageOptions: { globals: globals.node } },
  // Stored procedures are written here as functions, and sent to the server as text.
  { files: ["tests/long/sql/**"], languageOptions: { globals: { __: "readonly" } } },
  // These run in the server's own script engine, which has none of Node's globals.
  { files: ["api-sql/**"], languageOptions: { sourceType: "script", globals: { __host: "readonly" } } },
  { files: ["api-mongo/**"], languageOptions: { sourceType: "script" } },
  {
    files: ["explorer/web/**"],
    languageOptions: { globals: globals.browser },
    rules: {
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe"].map((property) => ({
          property,
          message: "Stored text must stay text: build elements with h().",
        })),
      ],
    },
  },
];
