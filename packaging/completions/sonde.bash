# Generated from cmd/sonde/testdata/sonde.bash.tmpl by: go test ./cmd/sonde -run Reference -update
_sonde() {
  local cur prev words cword split tool i
  _init_completion -s || return

  for ((i = 1; i < cword; i++)); do
    case ${words[i]} in
    -t | --tool) tool=${words[i + 1]} ;;
    --tool=*) tool=${words[i]#*=} ;;
    --)
      COMPREPLY=($(compgen -W "$("$1" -t "$tool" --help 2>/dev/null | grep -Po '^  \K--[\w-]+=')" -- "$cur"))
      compopt -o nospace
      return
      ;;
    esac
  done

  case $prev in
  -e) ;;
  -t | --tool) COMPREPLY=($(compgen -W "list $("$1" -t list | cut -d ' ' -f 1)" -- "$cur")) ;;
  --mode) COMPREPLY=($(compgen -W 'test bench format codegen' -- "$cur")) ;;
  -c | --cmd) COMPREPLY=($(compgen -c -- "$cur")) ;;
  -p | --pid) _pids ;;
  --cgroup) _filedir -d ;;
  --unit) ;;
  --container) ;;
  --pod) ;;
  --user) COMPREPLY=($(compgen -u -- "$cur")) ;;
  --duration) ;;
  --probe-filter) ;;
  -o | --output) _filedir ;;
  -f) COMPREPLY=($(compgen -W 'text json timeline folded pprof flamegraph' -- "$cur")) ;;
  -B) COMPREPLY=($(compgen -W 'line full none' -- "$cur")) ;;
  --top) ;;
  --every) ;;
  --listen) ;;
  --tls-cert) _filedir ;;
  --tls-key) _filedir ;;
  --token-file) _filedir ;;
  --otlp) ;;
  -I) _filedir -d ;;
  --include) _filedir ;;
  --debuginfo) _filedir -d ;;
  --btf-path) _filedir ;;
  --make-btf-bundle) _filedir -d ;;
  --traceable-functions) _filedir ;;
  --no-feature) ;;
  -d | --debug) COMPREPLY=($(compgen -W 'ast types codegen codegen-opt dis verifier all' -- "$cur")) ;;
  *)
    if [[ $cur == -* ]]; then
      COMPREPLY=($(compgen -W '
        -e -t --tool --source -i --interactive -l --list --fmt --test --bench --mode --dry-run --info -h --help -V --version
        -c --cmd -p --pid --follow --cgroup --unit --container --pod --user --duration --probe-filter --unsafe
        -o --output -f -B --top --every -q --quiet -v --verbose -k --warnings --no-warnings --stats
        --listen --tls-cert --tls-key --token-file --otlp
        -I --include --debuginfo --btf-path --make-btf-bundle --traceable-functions
        --no-feature -d --debug' -- "$cur"))
    else
      _filedir bt
    fi
    ;;
  esac
}
complete -F _sonde sonde
