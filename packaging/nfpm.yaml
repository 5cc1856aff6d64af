# The sources are what packaging/install puts under usr/.
name: sonde
version: ${VERSION}
arch: ${ARCH}
section: devel
priority: optional
maintainer: The sonde project
description: |
  Linux tracer that runs bpftrace's language from one static binary
  Its user stacks are whole and named on programs as they ship: without frame
  pointers, in containers, and after they have exited.
rpm:
  buildhost: localhost # The real name would make each machine's package differ.
contents:
  - { src: usr/bin/sonde, dst: /usr/bin/sonde }
  - { src: usr/lib/systemd/system/sonde@.service, dst: /usr/lib/systemd/system/sonde@.service }
  - { dst: /etc/sonde, type: dir, file_info: { mode: 0755 } }
  - { src: usr/share/man/man8/sonde.8.gz, dst: /usr/share/man/man8/sonde.8.gz }
  - { src: usr/share/sonde, dst: /usr/share/sonde, type: tree }
  - { src: usr/share/doc/sonde, dst: /usr/share/doc/sonde, type: tree }
  - { src: usr/share/bash-completion/completions/sonde, dst: /usr/share/bash-completion/completions/sonde }
  - { src: usr/share/fish/vendor_completions.d/sonde.fish, dst: /usr/share/fish/vendor_completions.d/sonde.fish }
  - { src: usr/share/zsh/site-functions/_sonde, dst: /usr/share/zsh/site-functions/_sonde, packager: rpm }
  - { src: usr/share/zsh/site-functions/_sonde, dst: /usr/share/zsh/vendor-completions/_sonde, packager: deb }
