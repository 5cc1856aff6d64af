package otlp

// The OTEL_* variables, as OpenTelemetry's specification of its SDKs has them.

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"sonde/runtime/internal/credentials"
	"sonde/runtime/internal/sinks"
)

// FromEnvironment is the URL that leaves the collector's address to the variables.
const FromEnvironment = "env"

const defaultTimeout = 10 * time.Second

// exporterSetting returns the name and the value of a signal's own variable, or else of the one for all signals.
func exporterSetting(signal, setting string) (name, value string) {
	if name = "OTEL_EXPORTER_OTLP_" + strings.ToUpper(signal) + "_" + setting; os.Getenv(name) == "" {
		name = "OTEL_EXPORTER_OTLP_" + setting
	}
	return name, os.Getenv(name)
}

func exporterVariable(signal string) string { return "OTEL_" + strings.ToUpper(signal) + "_EXPORTER" }

// newSender returns nil for a signal that is turned off.
func newSender(base, signal, path string) (*sender, error) {
	if strings.EqualFold(os.Getenv(exporterVariable(signal)), "none") || strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") {
		return nil, nil
	}
	if name, protocol := exporterSetting(signal, "PROTOCOL"); protocol != "" && !strings.EqualFold(protocol, "http/protobuf") {
		return nil, fmt.Errorf("%s is %q, and sonde speaks only http/protobuf", name, protocol)
	}
	name, compression := exporterSetting(signal, "COMPRESSION")
	if !slices.Contains([]string{"", "none", "gzip"}, strings.ToLower(compression)) {
		return nil, fmt.Errorf("%s must be gzip or none", name)
	}
	s := &sender{signal: signal, compresses: strings.EqualFold(compression, "gzip")}
	var errs [3]error
	s.url, errs[0] = endpoint(base, signal, path)
	s.headers, errs[1] = headers(signal, s.compresses)
	s.client, errs[2] = newClient(signal)
	return s, cmp.Or(errs[:]...)
}

// endpoint takes a signal's own as it stands.
func endpoint(base, signal, path string) (*url.URL, error) {
	if base == FromEnvironment {
		base = cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT"), "http://localhost:4318")
	}
	own := os.Getenv("OTEL_EXPORTER_OTLP_" + strings.ToUpper(signal) + "_ENDPOINT")
	address, err := url.Parse(strings.TrimSpace(cmp.Or(own, base)))
	if err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Host == "" {
		return nil, errors.New("the collector's address must be a URL such as http://collector:4318")
	}
	if own == "" {
		address.Path, address.RawPath = strings.TrimSuffix(address.Path, "/")+path, ""
	}
	return address, nil
}

func headers(signal string, compresses bool) (http.Header, error) {
	name, _ := exporterSetting(signal, "HEADERS")
	given, err := pairs(name)
	all := http.Header{"User-Agent": {"sonde"}}
	for key, value := range given {
		if strings.ContainsFunc(key+value, unicode.IsControl) || strings.ContainsAny(key, ` "(),/:;<>?@[\]{}`) {
			return nil, fmt.Errorf("%s has a character that no header may have", name)
		}
		all.Set(key, value)
	}
	if all.Set("Content-Type", "application/x-protobuf"); compresses {
		all.Set("Content-Encoding", "gzip")
	}
	return all, err
}

func newClient(signal string) (*http.Client, error) {
	name, _ := exporterSetting(signal, "TIMEOUT")
	timeout, err := milliseconds(name, defaultTimeout, 0)
	if err != nil {
		return nil, err
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig, err = tlsSettings(signal)
	// A redirect would take the headers, which hold secrets, elsewhere.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &http.Client{Transport: transport, Timeout: timeout, CheckRedirect: stay}, err
}

func tlsSettings(signal string) (config *tls.Config, err error) {
	config = &tls.Config{}
	if name, file := exporterSetting(signal, "CERTIFICATE"); file != "" {
		if config.RootCAs, err = credentials.Authorities(file); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	if name, file := exporterSetting(signal, "CLIENT_CERTIFICATE"); file != "" {
		_, key := exporterSetting(signal, "CLIENT_KEY")
		certificate, err := credentials.Certificate(file, cmp.Or(key, file))
		if err != nil {
			return nil, fmt.Errorf("%s and its key: %w", name, err)
		}
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return certificate(), nil }
	}
	return config, nil
}

// pairs reads a variable such as a=1,b=x%20y. An error does not quote it, since it may hold a secret.
func pairs(variable string) (map[string]string, error) {
	found := map[string]string{}
	for pair := range strings.SplitSeq(os.Getenv(variable), ",") {
		if strings.TrimSpace(pair) == "" {
			continue
		}
		key, encoded, ok := strings.Cut(pair, "=")
		value, err := url.PathUnescape(strings.TrimSpace(encoded))
		if key = strings.TrimSpace(key); !ok || key == "" || err != nil {
			return nil, fmt.Errorf("%s must be a list of key=value, with commas between and %% only before two hexadecimal digits", variable)
		}
		found[key] = value
	}
	return found, nil
}

func milliseconds(variable string, otherwise time.Duration, least uint64) (time.Duration, error) {
	if os.Getenv(variable) == "" {
		return otherwise, nil
	}
	n, err := strconv.ParseUint(os.Getenv(variable), 10, 31)
	if err != nil || n < least {
		return 0, fmt.Errorf("%s must be a number of milliseconds, at least %d", variable, least)
	}
	return time.Duration(n) * time.Millisecond, nil
}

func resource() (attributes []sinks.Attribute, err error) {
	given, err := pairs("OTEL_RESOURCE_ATTRIBUTES")
	if err != nil {
		return nil, err
	}
	host, _ := os.Hostname() // Without it, the attribute is empty.
	// In a pod, that is the pod's own name.
	given["host.name"] = cmp.Or(given["host.name"], given["k8s.node.name"], host)
	// Without this, Prometheus would take the series of all machines for one.
	given["service.instance.id"] = cmp.Or(given["service.instance.id"], fmt.Sprint(given["host.name"], "-", os.Getpid()))
	given["service.name"] = cmp.Or(os.Getenv("OTEL_SERVICE_NAME"), given["service.name"], "sonde")
	for _, key := range slices.Sorted(maps.Keys(given)) {
		attributes = append(attributes, sinks.Attribute{Key: key, Value: given[key]})
	}
	return attributes, nil
}
