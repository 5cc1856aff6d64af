// Package server serves a run's metrics and profiles over HTTP, for --listen. It only reads.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/netutil"

	"sonde/runtime/internal/credentials"
	"sonde/runtime/internal/report"
)

const (
	maxConnections = 256
	// clientPatience is how long a client may take to send a request, or to take its answer.
	clientPatience = 30 * time.Second
	// lastAnswers is how long the end of the run waits for the answers that are being sent.
	lastAnswers = time.Second
)

// Options say where the server listens, and for whom.
type Options struct {
	// Address means loopback if it has no host.
	Address string
	// These name files, or are empty.
	Certificate, Key, Token string
}

// A Source has the run's maps. Its methods may be called from many goroutines.
type Source interface {
	Metrics() ([]*report.Map, error)
	Recent() ([]*report.Map, error)
	Profile(ctx context.Context, name string, length time.Duration) (*report.Map, error)
}

// A Server holds its address from Listen on, and answers from Serve on.
type Server struct {
	listener net.Listener
	http     http.Server
	// Either of these may be nil.
	tls   *tls.Config
	token func() string
}

// Listen checks the options, and takes the address.
func Listen(options Options) (*Server, error) {
	host, port, err := net.SplitHostPort(options.Address)
	if err != nil {
		return nil, fmt.Errorf("--listen takes an address such as :9435 or 0.0.0.0:9435: %w", err)
	}
	// A client's failed handshake is no concern of the run's.
	s := &Server{http: http.Server{ReadTimeout: clientPatience, WriteTimeout: clientPatience, MaxHeaderBytes: 16 << 10, ErrorLog: log.New(io.Discard, "", 0)}}
	if options.Token != "" {
		if s.token, err = credentials.Token(options.Token); err != nil {
			return nil, fmt.Errorf("--token-file: %w", err)
		}
	}
	if options.Certificate != "" {
		certificate, err := credentials.Certificate(options.Certificate, options.Key)
		if err != nil {
			return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		s.tls = &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return certificate(), nil }}
	}
	if s.listener, err = net.Listen("tcp", net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port)); err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	return s, nil
}

// URL returns that of the first page.
func (s *Server) URL() string {
	if s.tls != nil {
		return "https://" + s.listener.Addr().String()
	}
	return "http://" + s.listener.Addr().String()
}

func (s *Server) isLocal() bool { return s.listener.Addr().(*net.TCPAddr).IP.IsLoopback() }

// IsOpen reports whether other machines can read the results without a token.
func (s *Server) IsOpen() bool { return s.token == nil && !s.isLocal() }

// Serve answers on a goroutine of its own, which passes any failure to fail.
func (s *Server) Serve(source Source, fail func(error)) {
	s.http.Handler = s.guard(newHandler(source))
	listener := netutil.LimitListener(s.listener, maxConnections)
	if s.tls != nil {
		listener = tls.NewListener(listener, s.tls)
	}
	go func() {
		if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			fail(fmt.Errorf("--listen: %w", err))
		}
	}()
}

// Close gives up the address.
func (s *Server) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), lastAnswers)
	defer cancel()
	if s.http.Shutdown(ctx) != nil {
		s.http.Close()
	}
	s.listener.Close()
}
