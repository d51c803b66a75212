package openapi

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/portd/portd/api"
)

// source is what only the text of package api tells.
type source struct {
	// comments are by TYPE and by TYPE.FIELD, and constants by type.
	comments  map[string]string
	constants map[string][]string
}

func readSource(t *testing.T) source {
	s := source{map[string]string{}, map[string][]string{}}
	note := func(key string, comment *ast.CommentGroup) {
		s.comments[key] = strings.Join(strings.Fields(comment.Text()), " ")
	}
	for _, path := range must(filepath.Glob("../../api/*.go"))(t) {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		for _, declaration := range must(parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments))(t).Decls {
			general, ok := declaration.(*ast.GenDecl)
			for i := 0; ok && i < len(general.Specs); i++ {
				switch spec := general.Specs[i].(type) {
				case *ast.TypeSpec:
					note(spec.Name.Name, general.Doc)
					if structure, ok := spec.Type.(*ast.StructType); ok {
						for _, field := range structure.Fields.List {
							for _, name := range field.Names {
								note(spec.Name.Name+"."+name.Name, field.Doc)
							}
						}
					}
				case *ast.ValueSpec:
					if typeName, typed := spec.Type.(*ast.Ident); typed && general.Tok == token.CONST {
						if text, ok := spec.Values[0].(*ast.BasicLit); ok && text.Kind == token.STRING {
							s.constants[typeName.Name] = append(s.constants[typeName.Name], must(strconv.Unquote(text.Value))(t))
						}
					}
				}
			}
		}
	}
	return s
}

// side is where a type appears.
type side int

const (
	inRequests side = iota
	inAnswers
)

// schemas turns Go types into components.
type schemas struct {
	source
	components openapi3.Schemas
	// answered has the types that some answer has. It is complete before any request is described.
	answered map[reflect.Type]bool
}

func (s *schemas) of(t reflect.Type, on side) *openapi3.SchemaRef {
	numberOr := func(text *openapi3.Schema) *openapi3.SchemaRef {
		return openapi3.NewOneOfSchema(openapi3.NewIntegerSchema(), text).NewRef()
	}
	switch t {
	case reflect.TypeFor[time.Time]():
		return openapi3.NewDateTimeSchema().NewRef()
	case reflect.TypeFor[api.Duration]():
		return openapi3.NewStringSchema().WithFormat("go-duration").NewRef()
	case reflect.TypeFor[api.BufferSize]():
		return numberOr(openapi3.NewStringSchema().WithPattern(`^\d+%$`))
	case reflect.TypeFor[api.Quantity]():
		quantity := openapi3.NewStringSchema().WithFormat("quantity")
		if on == inRequests {
			quantity = openapi3.NewOneOfSchema(openapi3.NewFloat64Schema(), quantity)
		}
		return quantity.NewRef()
	case reflect.TypeFor[api.Object]():
		object := openapi3.NewSchema()
		for _, kind := range api.Kinds() {
			object.AnyOf = append(object.AnyOf, s.of(reflect.TypeOf(kind.New()), on))
		}
		return object.NewRef()
	case reflect.TypeFor[api.TargetPort]():
		return numberOr(openapi3.NewStringSchema())
	}
	var schema *openapi3.Schema
	switch t.Kind() {
	case reflect.Pointer:
		return s.of(t.Elem(), on)
	case reflect.Struct:
		return s.component(t, on)
	case reflect.Slice:
		schema = openapi3.NewArraySchema()
		schema.Items = s.of(t.Elem(), on)
	case reflect.Map:
		schema = openapi3.NewObjectSchema()
		schema.AdditionalProperties.Schema = s.of(t.Elem(), on)
	case reflect.String:
		schema = openapi3.NewStringSchema()
		for _, value := range s.constants[t.Name()] {
			schema.Enum = append(schema.Enum, value)
		}
	case reflect.Bool:
		schema = openapi3.NewBoolSchema()
	case reflect.Float64:
		schema = openapi3.NewFloat64Schema()
	default:
		schema = openapi3.NewInt64Schema()
	}
	return schema.NewRef()
}

func (s *schemas) component(t reflect.Type, on side) *openapi3.SchemaRef {
	goName, element, generic := strings.Cut(t.Name(), "[")
	name := goName
	if t == reflect.TypeFor[api.Health]() { // Health is the answer of /livez
		name = "TemplateHealth"
	}
	if generic { // List[.../api.Node] is NodeList
		name = strings.TrimSuffix(element[strings.LastIndex(element, ".")+1:], "]") + goName
	}
	// What every answer has, a request that shares its type may leave out.
	isShared := on == inRequests && s.answered[t]
	if isShared {
		name += "Input"
	} else if on == inAnswers {
		s.answered[t] = true
	}
	reference := openapi3.NewSchemaRef("#/components/schemas/"+name, nil)
	if s.components[name] != nil {
		return reference
	}

	schema := openapi3.NewObjectSchema()
	schema.Description, s.components[name] = s.comments[goName], schema.NewRef()
	for _, field := range reflect.VisibleFields(t) {
		key, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if key == "" || key == "-" {
			continue
		}
		if schema.Properties[key] = s.of(field.Type, on); schema.Properties[key].Value != nil {
			schema.Properties[key].Value.Description = s.comments[goName+"."+field.Name]
		}
		if options == "" && !isShared || slices.Contains(alwaysAnswered[name], key) {
			schema.Required = append(schema.Required, key)
		}
	}
	return reference
}
