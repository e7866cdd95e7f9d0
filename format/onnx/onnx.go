// Package onnx locates the tensors of an ONNX model.
//
// The file is one protobuf message, with no index. Its fields are walked in order, and
// the tensors' values are passed over. With a format.Prefetcher the parser guesses where
// later headers are. Values that are stored as varints become members, which are decoded
// when they are read.
//
// Files of external data are named, but not opened. Their names never leave the model's
// folder. The caller must check the spans against their sizes, and must not follow a
// link out of that folder.
package onnx

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"ndfs/format"
	"ndfs/format/internal/bounds"
)

// The fields of ModelProto and of what it holds directly, as in onnx-ml.proto.
const (
	modelIRVersion       = 1
	modelProducerName    = 2
	modelProducerVersion = 3
	modelDomain          = 4
	modelVersion         = 5
	modelGraph           = 7
	modelOpsetImport     = 8
	modelMetadataProps   = 14
	modelTrainingInfo    = 20
	modelFunctions       = 25

	opsetDomain, opsetVersion                 = 1, 2
	trainingInitialization, trainingAlgorithm = 1, 2
	functionName, functionNode                = 1, 7
)

// Match reports whether a file that starts with head may be a model. The format has no
// signature, but writers start with the IR version, and go on with a field of the model.
func Match(head []byte) bool {
	const nextTags = "\x12\x1a\x22\x28\x32\x3a\x42"
	return len(head) > 3 && head[0] == modelIRVersion<<3 && 3 <= head[1] && head[1] < 32 && bytes.IndexByte([]byte(nextTags), head[2]) >= 0
}

// Parse returns the initializers of the model's graph, then those of its subgraphs, then
// the values of its Constant nodes. If any has external data, the container's Files
// start with the file that was given.
func Parse(file format.File) (*format.Container, error) {
	p := newParser(file)
	metadata := p.model()
	if err := p.in.Err(); err != nil {
		return nil, err
	}
	return p.container(metadata)
}

// model reads the whole file, and returns the metadata.
func (p *parser) model() map[string]any {
	metadata, opsets := make(map[string]any), make(map[string]int64)
	own := make(map[string]any)
	graphs, trainings := 0, 0
	for f := range p.fields(field{kind: bytesKind, end: p.size}) {
		switch f.number {
		case modelIRVersion:
			own["ir_version"] = p.integer(f)
		case modelProducerName:
			own["producer_name"] = p.text(f)
		case modelProducerVersion:
			own["producer_version"] = p.text(f)
		case modelDomain:
			own["domain"] = p.text(f)
		case modelVersion:
			own["model_version"] = p.integer(f)
		case modelGraph:
			graphs++
			p.graph(f, nil)
		case modelOpsetImport:
			domain, version := p.opset(f)
			opsets[domain], own["opset_import"] = version, opsets
		case modelMetadataProps:
			key, value := p.keyAndValue(f)
			metadata[key] = value
		case modelTrainingInfo:
			p.training(f, &scope{name: "training_info." + strconv.Itoa(trainings)})
			trainings++
		case modelFunctions:
			p.function(f)
		}
	}
	if graphs == 0 {
		p.in.Failf(format.ErrCorrupt, p.size, "expected a graph, found none: the file is cut short, or is no ONNX model")
	}
	for key, value := range own {
		if _, taken := metadata[key]; !taken && value != "" {
			metadata[key] = value
		}
	}
	return metadata
}

func (p *parser) opset(message field) (domain string, version int64) {
	for f := range p.fields(message) {
		switch f.number {
		case opsetDomain:
			domain = p.text(f)
		case opsetVersion:
			version = p.integer(f)
		}
	}
	if domain == "" {
		domain = defaultDomain
	}
	return domain, version
}

func (p *parser) training(message field, in *scope) {
	for f := range p.fields(message) {
		switch f.number {
		case trainingInitialization:
			p.graph(f, &scope{in, "initialization"})
		case trainingAlgorithm:
			p.graph(f, &scope{in, "algorithm"})
		}
	}
}

func (p *parser) function(message field) {
	in := new(scope)
	for f := range p.fields(message) {
		switch f.number {
		case functionName:
			in.name = p.text(f)
		case functionNode:
			p.node(f, in)
		}
	}
}

// container names the tensors, and checks them.
func (p *parser) container(metadata map[string]any) (*format.Container, error) {
	b := builder{Container: format.Container{Format: "onnx", Named: true}, model: p.name, files: make(map[string]int32)}
	b.Metadata, _ = json.Marshal(metadata) // of strings and numbers
	slices.SortStableFunc(p.found, func(a, b *found) int { return int(a.role - b.role) })
	var nameBytes int
	for _, t := range p.found {
		name := t.path()
		if err := bounds.Limit(uint64(len(name)), format.MaxNameBytes, "bytes in a name"); err != nil {
			return nil, err
		}
		nameBytes += len(name)
		if err := bounds.Limit(uint64(nameBytes), format.MaxHeaderBytes, "bytes of names"); err != nil {
			return nil, err
		}
		if err := b.add(name, t); err != nil {
			return nil, fmt.Errorf("tensor %q: %w", name, err)
		}
	}
	return &b.Container, nil
}
