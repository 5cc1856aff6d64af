package session

// What the kernel refuses is told in the script's terms.

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"sonde/bpf/features"
	"sonde/bpf/loader"
	"sonde/codegen/plan"
	"sonde/lang/config"
	"sonde/lang/diag"
	"sonde/runtime/internal/diagnostics"
	"sonde/runtime/internal/probes"
)

// oversizedMap returns a map of the program's that the kernel refuses for its size, or nil.
func (a *attacher) oversizedMap(program *plan.Program) *plan.Map {
	for _, m := range a.output.maps() {
		for _, name := range []string{m.Main, m.Hot, m.Spare} {
			if name == "" || !refers(program, name) {
				continue
			}
			if _, err := a.kernel.loader.Map(name); errors.Is(err, unix.E2BIG) || errors.Is(err, unix.ENOMEM) {
				return m
			}
		}
	}
	return nil
}

// explainRefusal turns a failed load into a message about the script.
func (a *attacher) explainRefusal(program *plan.Program, err error) error {
	target := program.Targets[0]
	var refusal *loader.Refusal
	if !errors.As(err, &refusal) {
		if errors.Is(err, unix.EPERM) {
			return diag.Errorf(target.Span, "The kernel does not permit loading %s", target).
				Hintf("before Linux 5.11 the cause may be the limit on locked memory: try 'ulimit -l unlimited'")
		}
		if m := a.oversizedMap(program); m != nil {
			return diag.Errorf(target.Span, "The kernel has no room for %s: %v", m.Name, err).
				Hintf("lower max_map_keys, BPFTRACE_MAX_MAP_KEYS, or the size in the map's declaration")
		}
		return diag.Errorf(target.Span, "Cannot load %s: %v", target, err)
	}
	log := slices.DeleteFunc(slices.Clone(refusal.Cause.Log), func(line string) bool {
		return strings.HasPrefix(line, "processed ") || strings.HasPrefix(line, "verification time") || strings.HasPrefix(line, "stack depth")
	})
	if a.log.Shows(diagnostics.Verifier) || a.log.Verbose {
		a.log.Sayf("Verifier log of %s:\n%s", target, strings.Join(refusal.Cause.Log, "\n"))
	}
	span := target.Span
	if source, ok := refusal.Source.(diag.Span); ok && source.File != nil {
		span = source
	}
	reason := refusal.Cause.Cause.Error()
	if len(log) > 0 {
		reason = log[len(log)-1]
	}
	if need := helperNeed(reason); need != "" {
		return diag.Errorf(span, "%s", need)
	}
	return diag.Errorf(span, "The kernel refused %s: %s", target, reason).Hintf("-d verifier shows the verifier's whole log")
}

// helperNeed says what a builtin needs, if the verifier's reason is that it lacks that helper.
func helperNeed(reason string) string {
	if reason == "helper call is not allowed in probe" {
		return "The kernel allows path() only in a few functions, such as security_file_open and vfs_getattr, and from Linux 5.12 in iterators"
	}
	if !strings.HasPrefix(reason, "unknown func") && !strings.Contains(reason, "cannot use helper") {
		return ""
	}
	helper, _, _ := strings.Cut(reason[strings.LastIndexByte(reason, ' ')+1:], "#")
	if strings.HasPrefix(helper, "bpf_probe_read") {
		return "The kernel is locked down for confidentiality, which forbids reading its memory"
	}
	return map[string]string{
		"bpf_override_return":   "override() needs a kernel built with CONFIG_BPF_KPROBE_OVERRIDE",
		"bpf_probe_write_user":  "write_user() needs CAP_SYS_ADMIN, and a kernel that is not locked down",
		"bpf_get_socket_cookie": "socket_cookie() needs Linux 5.12",
	}[helper]
}

// reportFailures applies missing_probes to the targets that could not be attached. Those
// that only a wildcard named are no error, and share one warning.
func reportFailures(log *diagnostics.Log, u *Unit) error {
	strictness := u.checked.Config.MissingProbes
	var errs diag.List
	var skipped []probes.Failure
	for _, failure := range u.attachment.Failures {
		reason := failure.Err
		if errors.Is(reason, os.ErrPermission) {
			reason = fmt.Errorf("%w; %s", reason, permissionAdvice())
		}
		switch {
		case failure.FromWildcard && u.attachment.Live.Load() > 0:
			log.Notef("Skipped %s: %v", failure.Target, reason)
			skipped = append(skipped, failure)
		case strictness == config.Error && (!failure.FromWildcard || errs == nil):
			errs = append(errs, diag.Errorf(failure.Target.Span, "Unable to attach probe %s: %v", failure.Target, reason))
		case strictness == config.Warn:
			log.Warn(diag.Warnf(failure.Target.Span, "Unable to attach probe %s: %v. Skipping.", failure.Target, reason))
		}
	}
	if skipped != nil && strictness != config.Ignore {
		log.Warn(diag.Warnf(skipped[0].Target.Span, "Skipped %d of the matches, such as %s: %v", len(skipped), skipped[0].Target, firstLine(skipped[0].Err)).
			Hintf("-v lists them all"))
	}
	switch {
	case errs != nil:
		return errs
	case u.attached == 0 && u.attachment.Failures != nil:
		return errNoProbes
	}
	return nil
}

func firstLine(err error) string {
	var diagnostic *diag.Diagnostic
	if errors.As(err, &diagnostic) {
		return diagnostic.Message
	}
	return err.Error()
}

func permissionAdvice() string {
	if !features.Capable(unix.CAP_SYS_ADMIN) {
		return "this kernel wants CAP_SYS_ADMIN for it"
	}
	return "the kernel is locked down, or a security module forbids it"
}
