package onnx

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"ndfs/format"
)

// The fields of GraphProto, NodeProto and AttributeProto.
const (
	graphNode, graphInitializer, graphSparseInitializer = 1, 5, 15

	nodeOutput, nodeName, nodeOpType, nodeAttribute, nodeDomain = 2, 3, 4, 5, 7

	attributeName          = 1
	attributeFloat         = 2
	attributeInt           = 3
	attributeTensor        = 5
	attributeGraph         = 6
	attributeFloats        = 7
	attributeInts          = 8
	attributeTensors       = 10
	attributeGraphs        = 11
	attributeReference     = 21
	attributeSparseTensor  = 22
	attributeSparseTensors = 23
)

const defaultDomain = "ai.onnx"

// scope is one part of a tensor's name. Fields may come in any order, so a part may be
// set after the tensors within it were found.
type scope struct {
	outer *scope
	name  string
}

func (s *scope) path() string {
	var parts []string
	for ; s != nil; s = s.outer {
		parts = append(parts, s.name)
	}
	slices.Reverse(parts)
	return strings.Join(parts, ".")
}

// role says what a tensor is to the model. Tensors are listed in this order.
type role int

const (
	initializer role = iota
	innerInitializer
	constant
	// setting is an attribute of any other node. It is named in a warning.
	setting
)

// found is a tensor, and its place in the model.
type found struct {
	*scope
	role role
	*stored
}

func (p *parser) add(in *scope, r role, t *stored) {
	if len(p.found) == format.MaxTensors {
		p.in.Failf(format.ErrLimit, p.in.Pos(), "more than %d tensors", format.MaxTensors)
	}
	p.found = append(p.found, &found{in, r, t})
}

// graph reads the model's own graph if in is nil.
func (p *parser) graph(message field, in *scope) {
	r := innerInitializer
	if in == nil {
		r = initializer
	}
	for f := range p.fields(message) {
		switch f.number {
		case graphNode:
			p.node(f, in)
		case graphInitializer:
			t := p.tensor(f)
			p.add(&scope{in, t.name}, r, t)
		case graphSparseInitializer:
			t := p.sparseTensor(f)
			p.add(&scope{in, t.name}, r, t)
		}
	}
}

func (p *parser) node(message field, in *scope) {
	var output, opType, domain string
	var attributes []*attribute
	own := &scope{outer: in}
	for f := range p.fields(message) {
		switch f.number {
		case nodeOutput:
			if output == "" {
				output = p.text(f)
			}
		case nodeName:
			own.name = p.text(f)
		case nodeOpType:
			opType = p.text(f)
		case nodeDomain:
			domain = p.text(f)
		case nodeAttribute:
			if a := p.attribute(f, own); len(a.tensors) > 0 || a.constant() != nil {
				attributes = append(attributes, a)
			}
			if len(attributes) > maxAttributes {
				p.in.Failf(format.ErrLimit, f.tagAt, "a node of more than %d tensors", maxAttributes)
			}
		}
	}
	own.name = cmp.Or(own.name, output, opType)
	isStandard := domain == "" || domain == defaultDomain
	for _, a := range attributes {
		switch value := a.constant(); {
		case isStandard && opType == "Constant" && value != nil:
			p.add(&scope{in, output}, constant, value)
		case isStandard && opType == "ConstantOfShape": // one element, to fill with
		case len(a.tensors) > 0:
			p.add(&a.scope, setting, nil)
		}
	}
}

const maxAttributes = 1 << 16

// attribute is an AttributeProto, without its graphs.
type attribute struct {
	scope
	// tensors holds at most the first.
	tensors      []*stored
	floats, ints run
	// isReference means that the value comes from the caller of a function.
	isReference bool
}

func (p *parser) attribute(message field, node *scope) *attribute {
	a, graphs := &attribute{scope: scope{outer: node}}, 0
	for f := range p.fields(message) {
		switch f.number {
		case attributeName:
			a.name = p.text(f)
		case attributeFloat, attributeFloats:
			a.floats.addOf(p, f, fixed32Kind)
		case attributeInt, attributeInts:
			a.ints.addOf(p, f, varintKind)
			for range p.varints(f) {
				a.ints.count++
			}
		case attributeTensor, attributeTensors:
			a.tensors = append(a.tensors, p.tensor(f))[:1]
		case attributeSparseTensor, attributeSparseTensors:
			a.tensors = append(a.tensors, p.sparseTensor(f))[:1]
		case attributeGraph:
			p.graph(f, &a.scope)
		case attributeGraphs:
			p.graph(f, &scope{&a.scope, strconv.Itoa(graphs)})
			graphs++
		case attributeReference:
			a.isReference = p.text(f) != ""
		}
	}
	return a
}

// constant returns the tensor that this attribute would give a Constant node, or nil.
func (a *attribute) constant() *stored {
	if a.isReference {
		return nil
	}
	switch a.name {
	case "value", "sparse_value":
		if len(a.tensors) > 0 {
			return a.tensors[0]
		}
	case "value_float":
		return &stored{code: floatCode, floats: a.floats, zeroIfAbsent: true}
	case "value_floats":
		return &stored{code: floatCode, floats: a.floats, dims: []int64{a.floats.bytes / 4}}
	case "value_int":
		return &stored{code: int64Code, int64s: a.ints, zeroIfAbsent: true}
	case "value_ints":
		return &stored{code: int64Code, int64s: a.ints, dims: []int64{a.ints.count}}
	case "value_string", "value_strings":
		return &stored{code: stringCode}
	}
	return nil
}
