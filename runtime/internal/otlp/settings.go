package otlp

// The OTEL_* variables, as OpenTelemetry's specification of its SDKs has them.

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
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

	"sonde/runtime/internal/sinks"
)

// FromEnvironment is the URL that leaves the collector's address to the variables.
const FromEnvironment = "env"

// exporterSetting returns the name and the value of a signal's own variable, or else of the one for all signals.
func exporterSetting(signal, setting string) (name, value string) {
	if name = "OTEL_EXPORTER_OTLP_" + strings.ToUpper(signal) + "_" + setting; os.Getenv(name) == "" {
		name = "OTEL_EXPORTER_OTLP_" + setting
	}
	return name, os.Getenv(name)
}

// newSender returns nil for a signal that is turned off.
func newSender(base, signal, path string) (*sender, error) {
	if strings.EqualFold(os.Getenv("OTEL_"+strings.ToUpper(signal)+"_EXPORTER"), "none") || strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") {
		return nil, nil
	}
	if base == FromEnvironment {
		base = cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT"), "http://localhost:4318")
	}
	address, err := url.Parse(cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_"+strings.ToUpper(signal)+"_ENDPOINT"), strings.TrimSuffix(base, "/")+path))
	if err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Host == "" {
		return nil, errors.New("the collector's address must be a URL such as http://collector:4318")
	}
	if name, protocol := exporterSetting(signal, "PROTOCOL"); protocol != "" && protocol != "http/protobuf" {
		return nil, fmt.Errorf("%s is %q, and sonde speaks only http/protobuf", name, protocol)
	}
	name, compression := exporterSetting(signal, "COMPRESSION")
	if !slices.Contains([]string{"", "none", "gzip"}, compression) {
		return nil, fmt.Errorf("%s must be gzip or none", name)
	}
	name, _ = exporterSetting(signal, "HEADERS")
	headers, headersErr := pairs(name)
	name, _ = exporterSetting(signal, "TIMEOUT")
	timeout, timeoutErr := milliseconds(name, 10*time.Second)
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig, err = tlsSettings(signal)
	// A redirect would take the headers, which hold secrets, elsewhere.
	client := &http.Client{Transport: transport, Timeout: timeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return &sender{signal: signal, url: address, headers: headers, compresses: compression == "gzip", client: client}, errors.Join(headersErr, timeoutErr, err)
}

func tlsSettings(signal string) (*tls.Config, error) {
	config := &tls.Config{}
	if name, file := exporterSetting(signal, "CERTIFICATE"); file != "" {
		trusted, err := os.ReadFile(file)
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(trusted) {
			return nil, fmt.Errorf("%s: %w", name, cmp.Or(err, errors.New("the file has no certificate in PEM")))
		}
	}
	if name, file := exporterSetting(signal, "CLIENT_CERTIFICATE"); file != "" {
		_, key := exporterSetting(signal, "CLIENT_KEY")
		certificate, err := tls.LoadX509KeyPair(file, key)
		if config.Certificates = []tls.Certificate{certificate}; err != nil {
			return nil, fmt.Errorf("%s and its key: %w", name, err)
		}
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

func milliseconds(variable string, otherwise time.Duration) (time.Duration, error) {
	if os.Getenv(variable) == "" {
		return otherwise, nil
	}
	n, err := strconv.ParseUint(os.Getenv(variable), 10, 31)
	if err != nil || n == 0 {
		return 0, fmt.Errorf("%s must be a number of milliseconds, above zero", variable)
	}
	return time.Duration(n) * time.Millisecond, nil
}

func resource() (attributes []sinks.Attribute, err error) {
	given, err := pairs("OTEL_RESOURCE_ATTRIBUTES")
	if err != nil {
		return nil, err
	}
	host, _ := os.Hostname() // Without it, the attribute is empty.
	given["host.name"] = cmp.Or(given["host.name"], host)
	given["service.name"] = cmp.Or(os.Getenv("OTEL_SERVICE_NAME"), given["service.name"], "sonde")
	for _, key := range slices.Sorted(maps.Keys(given)) {
		attributes = append(attributes, sinks.Attribute{Key: key, Value: given[key]})
	}
	return attributes, nil
}
