package compat

import (
	"fmt"
	"go/types"
	"slices"
	"strings"
)

// listAPI returns a sorted line for each fact about the packages that a program
// may rely on. A compatible change only adds lines.
//
// An internal type in a public signature, as in fs.Serve, is listed by its name
// only. It must keep that name, but its fields and methods may change.
func listAPI(packages ...*types.Package) []string {
	l := listing{aliases: make(map[*types.TypeName]string)}
	for _, pkg := range packages {
		for _, object := range exported(pkg) {
			alias, _ := object.(*types.TypeName)
			target, _ := types.Unalias(object.Type()).(*types.Named)
			if alias != nil && target != nil && target.Obj() != alias && !isPublic(target.Obj()) {
				l.aliases[target.Obj()] = pkg.Path() + "." + alias.Name()
			}
		}
	}
	for _, pkg := range packages {
		l.pkg = pkg
		for _, object := range exported(pkg) {
			l.addObject(object)
		}
	}
	slices.Sort(l.lines)
	return slices.Compact(l.lines)
}

// missingLines returns the lines of an older listing that a newer one lacks.
func missingLines(older, newer []string) []string {
	return slices.DeleteFunc(slices.Clone(older), func(line string) bool { return slices.Contains(newer, line) })
}

func exported(pkg *types.Package) (objects []types.Object) {
	for _, name := range pkg.Scope().Names() {
		if object := pkg.Scope().Lookup(name); object.Exported() {
			objects = append(objects, object)
		}
	}
	return objects
}

// isPublic reports whether another module can name the type.
func isPublic(name *types.TypeName) bool {
	return name.Pkg() == nil || name.Exported() && !isInternal(name.Pkg().Path())
}

func isInternal(importPath string) bool {
	return slices.Contains(strings.Split(importPath, "/"), "internal")
}

type listing struct {
	pkg   *types.Package // the one that is being listed
	lines []string
	// aliases gives the public names of internal types. Programs know only
	// those, so the type behind an alias is free to move.
	aliases map[*types.TypeName]string
}

func (l *listing) addf(line string, args ...any) {
	l.lines = append(l.lines, l.pkg.Path()+": "+fmt.Sprintf(line, args...))
}

func (l *listing) addObject(object types.Object) {
	switch object := object.(type) {
	case *types.Const:
		l.addf("const %s %s = %s", object.Name(), l.typeText(object.Type()), object.Val().ExactString())
	case *types.Var:
		l.addf("var %s %s", object.Name(), l.typeText(object.Type()))
	case *types.Func:
		l.addf("func %s%s", object.Name(), l.signatureText(object.Signature()))
	case *types.TypeName:
		l.addType(object.Name(), types.Unalias(object.Type()))
	}
}

func (l *listing) addType(name string, t types.Type) {
	named, _ := t.(*types.Named)
	if named == nil || named.Obj().Pkg() != l.pkg && isPublic(named.Obj()) {
		l.addf("type %s = %s", name, l.typeText(t))
		return
	}
	declared := name + l.typeParamsText(named.TypeParams())
	switch underlying := t.Underlying().(type) {
	case *types.Struct:
		l.addf("type %s struct", declared)
		l.addFields(name, t, underlying, make(map[*types.Struct]bool))
		if types.Comparable(t) {
			l.addf("type %s is comparable", name)
		}
	case *types.Interface:
		l.addf("type %s interface", declared)
		l.addRequiredMethods(name, underlying)
	default:
		l.addf("type %s %s", declared, l.typeText(underlying))
	}
	for receiver, t := range map[string]types.Type{name: t, "*" + name: types.NewPointer(t)} {
		for method := range types.NewMethodSet(t).Methods() {
			if method.Obj().Exported() {
				l.addf("method (%s) %s%s", receiver, method.Obj().Name(), l.signatureText(method.Type().(*types.Signature)))
			}
		}
	}
}

// addFields adds the fields of s that can be selected from outer, which is s
// itself or embeds it. Only a direct field can be named in a literal, so a
// promoted one is marked.
func (l *listing) addFields(name string, outer types.Type, s *types.Struct, seen map[*types.Struct]bool) {
	if seen[s] {
		return
	}
	seen[s] = true
	for field := range s.Fields() {
		if found, path, _ := types.LookupFieldOrMethod(outer, true, nil, field.Name()); field.Exported() && found == field {
			kind := "field"
			if len(path) > 1 {
				kind = "promoted field"
			}
			l.addf("%s %s.%s %s", kind, name, field.Name(), l.typeText(field.Type()))
		}
		inner := field.Type().Underlying()
		if pointer, ok := inner.(*types.Pointer); ok {
			inner = pointer.Elem().Underlying()
		}
		if inner, ok := inner.(*types.Struct); ok && field.Embedded() {
			l.addFields(name, outer, inner, seen)
		}
	}
}

// addRequiredMethods names all the methods in one line, so that a new method
// changes the line. No other package can implement an interface that has an
// unexported method, so such an interface may grow.
func (l *listing) addRequiredMethods(name string, t *types.Interface) {
	var names []string
	for method := range t.Methods() {
		if !method.Exported() {
			return
		}
		names = append(names, method.Name())
	}
	l.addf("type %s requires only {%s}", name, strings.Join(names, ", "))
}

// typeText is types.TypeString without what callers cannot depend on: the names
// of parameters, and the choice between a type and its alias.
func (l *listing) typeText(t types.Type) string {
	switch t := types.Unalias(t).(type) {
	case *types.Basic:
		return types.Typ[t.Kind()].String()
	case *types.Pointer:
		return "*" + l.typeText(t.Elem())
	case *types.Slice:
		return "[]" + l.typeText(t.Elem())
	case *types.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), l.typeText(t.Elem()))
	case *types.Map:
		return fmt.Sprintf("map[%s]%s", l.typeText(t.Key()), l.typeText(t.Elem()))
	case *types.Chan:
		return [...]string{types.SendRecv: "chan ", types.SendOnly: "chan<- ", types.RecvOnly: "<-chan "}[t.Dir()] + l.typeText(t.Elem())
	case *types.Signature:
		return "func" + l.signatureText(t)
	case *types.Interface:
		if t.Empty() {
			return "any"
		}
	case *types.Named:
		if alias, ok := l.aliases[t.Obj()]; ok && t.TypeArgs().Len() == 0 {
			return strings.TrimPrefix(alias, l.pkg.Path()+".")
		}
	}
	return types.TypeString(types.Unalias(t), types.RelativeTo(l.pkg))
}

func (l *listing) signatureText(s *types.Signature) string {
	params, results := l.tupleTexts(s.Params()), l.tupleTexts(s.Results())
	if last := len(params) - 1; s.Variadic() {
		params[last] = "..." + strings.TrimPrefix(params[last], "[]")
	}
	text := l.typeParamsText(s.TypeParams()) + "(" + strings.Join(params, ", ") + ")"
	switch len(results) {
	case 0:
		return text
	case 1:
		return text + " " + results[0]
	}
	return text + " (" + strings.Join(results, ", ") + ")"
}

func (l *listing) tupleTexts(tuple *types.Tuple) (texts []string) {
	for variable := range tuple.Variables() {
		texts = append(texts, l.typeText(variable.Type()))
	}
	return texts
}

func (l *listing) typeParamsText(list *types.TypeParamList) string {
	if list.Len() == 0 {
		return ""
	}
	var texts []string
	for param := range list.TypeParams() {
		texts = append(texts, param.String()+" "+l.typeText(param.Constraint()))
	}
	return "[" + strings.Join(texts, ", ") + "]"
}
