// Receiver is the OpenTelemetry Collector's own receiver, which prints each item that it takes as a line.
// It is a module of its own, so that sonde does not depend on the Collector.
//
//	receiver ADDRESS
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/consumer/xconsumer"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
	"go.opentelemetry.io/collector/receiver/receivertest"
	"go.opentelemetry.io/collector/receiver/xreceiver"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	ctx, factory := context.Background(), otlpreceiver.NewFactory().(xreceiver.Factory)
	config, settings := factory.CreateDefaultConfig(), receivertest.NewNopSettings(factory.Type())
	given := map[string]any{"protocols": map[string]any{"http": map[string]any{"endpoint": os.Args[1]}}}
	err := confmap.NewFromStringMap(given).Unmarshal(config)
	for _, receiver := range []component.Component{
		must(factory.CreateLogs(ctx, settings, config, must(consumer.NewLogs(printLogs)))),
		must(factory.CreateTraces(ctx, settings, config, must(consumer.NewTraces(printTraces)))),
		must(factory.CreateMetrics(ctx, settings, config, must(consumer.NewMetrics(printMetrics)))),
		must(factory.CreateProfiles(ctx, settings, config, must(xconsumer.NewProfiles(printProfiles)))),
	} {
		err = errors.Join(err, receiver.Start(ctx, componenttest.NewNopHost()))
	}
	fmt.Println(must("ready", err))
	select {}
}

func printLogs(_ context.Context, logs plog.Logs) error {
	resource := logs.ResourceLogs().At(0)
	fmt.Println("resource", resource.Resource().Attributes().AsRaw())
	for _, record := range resource.ScopeLogs().At(0).LogRecords().All() {
		fmt.Println("log", record.Body().Str())
	}
	return nil
}

func printTraces(_ context.Context, traces ptrace.Traces) error {
	for _, span := range traces.ResourceSpans().At(0).ScopeSpans().At(0).Spans().All() {
		fmt.Println("span", span.Name(), span.EndTimestamp().AsTime().Sub(span.StartTimestamp().AsTime()).Milliseconds(), span.Attributes().AsRaw())
	}
	return nil
}

func printMetrics(_ context.Context, metrics pmetric.Metrics) error {
	for _, m := range metrics.ResourceMetrics().At(0).ScopeMetrics().At(0).Metrics().All() {
		var points pmetric.NumberDataPointSlice
		switch m.Type() {
		case pmetric.MetricTypeHistogram:
			for _, p := range m.Histogram().DataPoints().All() {
				fmt.Println(m.Type(), m.Name(), m.Unit(), p.Count(), p.Sum(), p.ExplicitBounds().AsRaw(), p.BucketCounts().AsRaw())
			}
			continue
		case pmetric.MetricTypeSum:
			points = m.Sum().DataPoints()
		default:
			points = m.Gauge().DataPoints()
		}
		for _, p := range points.All() {
			fmt.Println(m.Type(), m.Name(), p.Attributes().AsRaw(), float64(p.IntValue())+p.DoubleValue())
		}
	}
	return nil
}

func printProfiles(_ context.Context, profiles pprofile.Profiles) error {
	d := profiles.Dictionary()
	text := func(index int32) string { return d.StringTable().At(int(index)) }
	for _, p := range profiles.ResourceProfiles().At(0).ScopeProfiles().At(0).Profiles().All() {
		for _, sample := range p.Samples().All() {
			var names []string
			for _, index := range d.StackTable().At(int(sample.StackIndex())).LocationIndices().All() {
				line := d.LocationTable().At(int(index)).Lines().At(0)
				names = append(names, text(d.FunctionTable().At(int(line.FunctionIndex())).NameStrindex()))
			}
			attributes := map[string]any{}
			for _, index := range sample.AttributeIndices().All() {
				attribute := d.AttributeTable().At(int(index))
				attributes[text(attribute.KeyStrindex())] = attribute.Value().AsRaw()
			}
			fmt.Println("sample", sample.Values().At(0), text(p.SampleType().TypeStrindex()), attributes, names)
		}
	}
	return nil
}
