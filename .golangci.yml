version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, gocritic, misspell, nolintlint, revive, unconvert, unparam, usestdlibvars]
  exclusions:
    presets: [std-error-handling]
    rules:
      # It sees the pointer checks that cgo generates.
      - {path: accel/internal/cuda/, linters: [gocritic], text: dupSubExpr}
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [ndfs]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
