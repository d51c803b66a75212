package exported

import (
	"go/token"
	"go/types"
	"regexp"
	"slices"
	"testing"
)

// surface collects a line for each name that it is given, and for all of api that those lead to.
type surface struct {
	api   *types.Package
	seen  map[types.Object]bool
	lines []string
}

// standardMethods are called by the standard library on a program's behalf.
var standardMethods = []string{"Error", "Unwrap", "String", "MarshalJSON", "UnmarshalJSON", "MarshalText", "UnmarshalText"}

func (s *surface) addMention(t *testing.T, m mention) {
	object := s.api.Scope().Lookup(m.name)
	if object == nil {
		t.Errorf("%s shows api.%s, which does not exist", m.file, m.name)
		return
	}
	s.add(object)
	s.addMethods(object, func(method string) bool { return method == m.method })
}

// add takes a type with its fields and constants. Of api's methods it takes only the standard ones.
func (s *surface) add(object types.Object) {
	if !object.Exported() || s.seen[object] {
		return
	}
	s.seen[object] = true
	named := declaredType(object)
	if named == nil {
		s.say(object, object.Name(), object.Type())
		return
	}
	if structure, ok := named.Underlying().(*types.Struct); ok {
		s.say(object, object.Name()+" is", types.NewStruct(nil, nil))
		for field := range structure.Fields() {
			if field.Exported() {
				s.say(object, object.Name()+"."+field.Name(), field.Type())
			}
		}
	} else {
		s.say(object, object.Name()+" is", named.Underlying())
	}
	s.addMethods(object, func(method string) bool {
		return object.Pkg() != s.api && token.IsExported(method) || slices.Contains(standardMethods, method)
	})
	for _, name := range s.api.Scope().Names() {
		if constant, ok := s.api.Scope().Lookup(name).(*types.Const); ok && constant.Type() == named {
			s.add(constant)
		}
	}
}

func (s *surface) addMethods(object types.Object, wanted func(name string) bool) {
	named := declaredType(object)
	if named == nil {
		return
	}
	onValue := types.NewMethodSet(named)
	for selection := range types.NewMethodSet(types.NewPointer(named)).Methods() {
		method := selection.Obj()
		if !wanted(method.Name()) {
			continue
		}
		s.say(object, "(*"+object.Name()+")."+method.Name(), method.Type())
		if onValue.Lookup(object.Pkg(), method.Name()) != nil {
			s.say(object, object.Name()+"."+method.Name(), method.Type())
		}
	}
}

// declaredType returns the type that object declares, or nil if it is something else.
func declaredType(object types.Object) *types.Named {
	if _, isType := object.(*types.TypeName); !isType {
		return nil
	}
	named, _ := object.Type().(*types.Named)
	return named
}

var (
	// parameterName matches the name before a type in a signature, which no caller depends on.
	parameterName = regexp.MustCompile(`(\(|, )[a-z_]\w* `)
	typeOfAPI     = regexp.MustCompile(`\bapi\.(\w+)`)
)

// say adds one line, and then the types of api that the line names.
func (s *surface) say(owner types.Object, what string, of types.Type) {
	text := types.TypeString(of, (*types.Package).Name)
	s.lines = append(s.lines, owner.Pkg().Name()+"."+what+" "+parameterName.ReplaceAllString(text, "$1")+"\n")
	for _, match := range typeOfAPI.FindAllStringSubmatch(text, -1) {
		s.add(s.api.Scope().Lookup(match[1]))
	}
}
