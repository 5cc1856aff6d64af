version: "2"
run:
  timeout: 10m
  allow-parallel-runners: true
linters:
  default: standard
  enable: [copyloopvar, depguard, errorlint, misspell, nolintlint, revive, unconvert, unparam, usetesting]
  exclusions:
    presets: [comments, std-error-handling]
  settings:
    errcheck:
      # These return the diagnostic that they have recorded, so that a hint can be added.
      exclude-functions:
        - (*sonde/lang/diag.Diagnostic).Hintf
        - (*sonde/lang/diag.Diagnostic).Suggest
        - (*sonde/lang/internal/check.checker).report
        - (*sonde/lang/internal/check.checker).errorf
    # Imports run one way: see docs/architecture.md.
    depguard:
      rules:
        lang:
          files: ["${base-path}/lang/**"]
          deny: [{pkg: sonde/bpf}, {pkg: sonde/usym}, {pkg: sonde/codegen}, {pkg: sonde/runtime}]
        bpf:
          files: ["${base-path}/bpf/**"]
          deny: [{pkg: sonde/lang}, {pkg: sonde/usym}, {pkg: sonde/codegen}, {pkg: sonde/runtime}]
        usym:
          files: ["${base-path}/usym/**"]
          deny: [{pkg: sonde/lang}, {pkg: sonde/bpf}, {pkg: sonde/codegen}, {pkg: sonde/runtime}]
        codegen:
          files: ["${base-path}/codegen/**"]
          deny: [{pkg: sonde/usym}, {pkg: sonde/runtime}]
        # Only their list names the runtimes, and they know nothing of the run.
        runtime-users:
          files: ["$all", "!${base-path}/runtime/internal/runtimes/*/**"]
          list-mode: lax
          allow: [sonde/runtime/internal/runtimes/all]
          deny: [{pkg: sonde/runtime/internal/runtimes/}]
        runtimes:
          files: ["${base-path}/runtime/internal/runtimes/**", "!**/runtimes/all/*", "!$test"]
          list-mode: lax
          allow: [sonde/runtime/internal/runtimes$]
          deny: [{pkg: sonde/runtime/}, {pkg: sonde/codegen}]
        x86:
          files: ["$all", "!$test", "!**/*x86.go", "!**/*_amd64.go", "!**/x86/**"]
          deny: [{pkg: golang.org/x/arch/x86}, {pkg: sonde/usym/arch/x86}]
        arm64:
          files: ["$all", "!$test", "!**/*aarch64.go", "!**/*_arm64.go", "!**/arm64/**"]
          deny: [{pkg: golang.org/x/arch/arm64}, {pkg: sonde/usym/arch/arm64}]
        report:
          files: ["${base-path}/runtime/internal/report/**"]
          deny: [{pkg: sonde/}, {pkg: github.com/}, {pkg: golang.org/}, {pkg: syscall}]
        sinks:
          files: ["${base-path}/runtime/internal/sinks/**"]
          list-mode: lax
          allow: [sonde/runtime/internal/report, sonde/tests/need]
          deny: [{pkg: sonde/}, {pkg: github.com/cilium/}, {pkg: golang.org/x/sys}, {pkg: syscall}]
        decoding:
          files: ["${base-path}/runtime/internal/{values,maps}/**", "!$test"]
          deny: [{pkg: sonde/runtime/internal/sinks}, {pkg: sonde/runtime/internal/output}]
        output:
          files: ["${base-path}/runtime/internal/output/**"]
          deny: [{pkg: sonde/bpf}, {pkg: sonde/codegen}, {pkg: sonde/runtime/internal/maps}, {pkg: sonde/runtime/internal/stacks}, {pkg: sonde/runtime/internal/values}]
        cmd:
          files: ["${base-path}/cmd/**"]
          deny: [{pkg: sonde/bpf}, {pkg: sonde/usym}, {pkg: sonde/codegen}]
formatters:
  enable: [gofmt]
