// The rules for the manifest page's scripts. `.ci/run` installs what this requires.

const { configs } = require("@eslint/js");
const { browser, node } = require("globals");

module.exports = [
  configs.recommended,
  { files: ["supervisor/**/*.js"], languageOptions: { globals: browser } },
  { files: ["tests/*.cjs"], languageOptions: { globals: node } },
];
