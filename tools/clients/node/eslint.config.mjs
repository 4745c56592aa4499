import typescript from "typescript-eslint";

export default [
  { ignores: ["dist", "src/generated"] },
  ...typescript.configs.strict,
  {
    rules: {
      "eqeqeq": "error",
      "max-len": ["error", { code: 100 }],
      "no-trailing-spaces": "error",
      "quotes": ["error", "double", { avoidEscape: true }],
      "semi": "error",
    },
  },
  {
    files: ["src/**/*.ts"],
    languageOptions: { parserOptions: { projectService: true } },
    // A rejection that nobody handles would end the host's process.
    rules: { "@typescript-eslint/no-floating-promises": "error" },
  },
];
