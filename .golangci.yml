version: "2"
linters:
  default: standard
  enable: [depguard, errorlint, misspell, nilerr, nolintlint, revive, unconvert, unparam, usestdlibvars]
  settings:
    errcheck:
      exclude-functions: [(hash.Hash).Write]
    depguard:
      rules:
        fuse:
          files: ["$all", "!$test", "!**/fs/*.go"]
          deny: [{ pkg: github.com/hanwen/go-fuse, desc: "go-fuse lives in fs" }]
        git:
          files: ["$all", "!**/gitwt/*.go"]
          deny: [{ pkg: github.com/go-git, desc: "go-git lives in gitwt" }]
        badger:
          files: ["$all", "!**/journal/*.go"]
          deny: [{ pkg: github.com/dgraph-io, desc: "Badger lives in journal" }]
        layers:
          files: ["**/overlay/*.go", "**/gitwt/*.go", "**/journal/*.go"]
          deny:
            - { pkg: github.com/wtfs-dev/wtfs/fs, desc: "these know nothing of FUSE" }
            - { pkg: github.com/wtfs-dev/wtfs/internal/api, desc: "imports run one way" }
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
