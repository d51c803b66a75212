package openapi

import (
	"cmp"
	"encoding/json"
	"flag"
	"net/http"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
	"github.com/portd/portd/internal/server/auth"
	"github.com/portd/portd/internal/server/httpapi"
)

const documentPath = "../../internal/server/httpapi/openapi.json"

var (
	write         = flag.Bool("write", false, "write the document anew")
	pathParameter = regexp.MustCompile(`\{(\w+)(:\*)?\}`)
)

func must[A any](answer A, err error) func(testing.TB) A { return portdtest.Must(answer, err) }

func build(t *testing.T) *openapi3.T {
	s := &schemas{source: readSource(t), components: openapi3.Schemas{}, answered: map[reflect.Type]bool{}}
	refusal := openapi3.NewResponse().WithDescription("A refusal or a failure.").WithJSONSchemaRef(s.of(reflect.TypeFor[api.ErrorResponse](), inAnswers))
	document := &openapi3.T{
		OpenAPI: "3.0.3",
		Info: &openapi3.Info{Title: "portd", Version: "1", Description: "portd hands out network ports on many machines. " +
			`A go-duration is text such as "30s", and a quantity such as "500m" or "512Mi". A request may not have unknown fields; an answer may gain some. A token is needed only if the member has a --token-file.`},
		Security: openapi3.SecurityRequirements{{"token": []string{}}, {}},
		Components: &openapi3.Components{
			Schemas:         s.components,
			Responses:       openapi3.ResponseBodies{"Error": {Value: refusal}},
			SecuritySchemes: openapi3.SecuritySchemes{"token": {Value: openapi3.NewSecurityScheme().WithType("http").WithScheme("bearer")}},
		},
	}
	described := operations()
	for _, op := range described {
		if op.answer != nil {
			s.of(op.answer, inAnswers)
		}
	}
	for _, route := range httpapi.Routes() {
		op, known := described[route.Op]
		if delete(described, route.Op); !known {
			t.Fatalf("describe the operation %s in operations_test.go", route.Op)
		}
		document.AddOperation(pathParameter.ReplaceAllString(route.Path, "{$1}"), route.Method, s.operation(route, op))
	}
	portdtest.Equal(t, "operations without a route", len(described), 0)
	s.components["MergePatch"].Value.WithAnyAdditionalProperties()
	for _, removable := range []string{"labels", "annotations"} {
		s.components["ServerChange"].Value.Properties[removable].Value.AdditionalProperties.Schema.Value.WithNullable()
	}
	return document
}

func (s *schemas) operation(route httpapi.Route, op operation) *openapi3.Operation {
	built := &openapi3.Operation{OperationID: route.Op, Summary: op.summary, Description: "Needs the role " + string(route.Needs) + "."}
	if route.Needs == auth.Anybody {
		built.Description, built.Security = "Needs no token.", &openapi3.SecurityRequirements{}
	}
	for _, match := range pathParameter.FindAllStringSubmatch(route.Path, -1) {
		built.AddParameter(openapi3.NewPathParameter(match[1]).WithSchema(openapi3.NewStringSchema()))
	}
	for _, name := range route.Params {
		known, required := op.required[name]
		if !required {
			known = cmp.Or(op.special[name], queryParameters[name])
		}
		built.AddParameter(openapi3.NewQueryParameter(name).WithRequired(required).WithDescription(known.meaning).WithSchema(s.of(known.of, inRequests).Value))
	}
	if op.request != nil {
		built.RequestBody = &openapi3.RequestBodyRef{Value: openapi3.NewRequestBody().WithRequired(!op.bodyIsOptional).WithJSONSchemaRef(s.of(op.request, inRequests))}
	}
	success := openapi3.NewResponse().WithDescription("Done.").WithContent(openapi3.Content{op.contentType: openapi3.NewMediaType()})
	if op.answer != nil {
		success.WithJSONSchemaRef(s.of(op.answer, inAnswers))
	}
	built.Responses = openapi3.NewResponses(openapi3.WithStatus(http.StatusOK, &openapi3.ResponseRef{Value: success}))
	built.Responses.Set("default", &openapi3.ResponseRef{Ref: "#/components/responses/Error"})
	return built
}

func TestTheDocumentIsCurrent(t *testing.T) {
	want := string(must(json.MarshalIndent(build(t), "", " "))(t)) + "\n"
	if *write {
		portdtest.NoError(t, os.WriteFile(documentPath, []byte(want), 0o600))
	}
	portdtest.Equal(t, "the document, which -args -write renews", strings.Split(string(must(os.ReadFile(documentPath))(t)), "\n"), strings.Split(want, "\n"))
}
