package sdk

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"strings"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/portd/portd/internal/agones"
)

// The three services, as the start of a gRPC path.
const (
	stable = "/agones.dev.sdk.SDK/"
	beta   = "/agones.dev.sdk.beta.SDK/"
	alpha  = "/agones.dev.sdk.alpha.SDK/"
)

// routes has each call under its gRPC path, and under its REST route.
type routes struct {
	*Listener
	grpc, rest *http.ServeMux
	limits
}

func newRoutes(l *Listener) *routes {
	r := &routes{l, http.NewServeMux(), http.NewServeMux(), newLimits()}
	r.grpc.HandleFunc("/", agones.NoSuchCall)
	r.rest.HandleFunc("/", agones.NoSuchCall)

	r.rest.Handle("POST /ready", unary(r, stable+"Ready", l.ready, fromBody))
	r.rest.Handle("POST /allocate", unary(r, stable+"Allocate", l.allocate, fromBody))
	r.rest.Handle("POST /reserve", unary(r, stable+"Reserve", l.reserve, fromBody))
	r.rest.Handle("POST /shutdown", unary(r, stable+"Shutdown", l.shutdown, fromBody))
	r.rest.Handle("GET /gameserver", unary(r, stable+"GetGameServer", l.getGameServer, fromBody))
	r.rest.Handle("PUT /metadata/label", unary(r, stable+"SetLabel", l.setLabel, fromBody))
	r.rest.Handle("PUT /metadata/annotation", unary(r, stable+"SetAnnotation", l.setAnnotation, fromBody))

	r.rest.Handle("POST /health", r.pings.limit(http.HandlerFunc(l.healthOverHTTP)))
	r.grpc.Handle(stable+"Health", r.pings.limit(connect.NewClientStreamHandlerSimple(stable+"Health", l.healthOverGRPC, agones.GRPCOptions())))
	r.rest.Handle("GET /watch/gameserver", r.watches.limit(http.HandlerFunc(l.watchOverHTTP)))
	r.grpc.Handle(stable+"WatchGameServer", r.watches.limit(connect.NewServerStreamHandlerSimple(stable+"WatchGameServer", l.watchOverGRPC, agones.GRPCOptions())))

	r.rest.Handle("GET /v1beta1/counters/{name}", unary(r, beta+"GetCounter", l.getCounter, nameFromPath))
	r.rest.Handle("PATCH /v1beta1/counters/{name}", unary(r, beta+"UpdateCounter", l.updateCounter, readCounterUpdate))
	r.rest.Handle("GET /v1beta1/lists/{name}", unary(r, beta+"GetList", l.getList, nameFromPath))
	r.rest.Handle("PATCH /v1beta1/lists/{name}", unary(r, beta+"UpdateList", l.updateList, readListUpdate))
	r.rest.Handle("POST /v1beta1/lists/{name}", byVerb(map[string]http.Handler{
		"addValue":    unary(r, beta+"AddListValue", l.addListValue, readListValue),
		"removeValue": unary(r, beta+"RemoveListValue", l.removeListValue, readListValue),
	}))

	r.rest.Handle("POST /alpha/player/connect", unary(r, alpha+"PlayerConnect", l.playerConnect, fromBody))
	r.rest.Handle("POST /alpha/player/disconnect", unary(r, alpha+"PlayerDisconnect", l.playerDisconnect, fromBody))
	r.rest.Handle("PUT /alpha/player/capacity", unary(r, alpha+"SetPlayerCapacity", l.setPlayerCapacity, fromBody))
	r.rest.Handle("GET /alpha/player/capacity", unary(r, alpha+"GetPlayerCapacity", l.getPlayerCapacity, fromBody))
	r.rest.Handle("GET /alpha/player/count", unary(r, alpha+"GetPlayerCount", l.getPlayerCount, fromBody))
	r.rest.Handle("GET /alpha/player/connected/{name}", unary(r, alpha+"IsPlayerConnected", l.isPlayerConnected, playerFromPath))
	r.rest.Handle("GET /alpha/player/connected", unary(r, alpha+"GetConnectedPlayers", l.getConnectedPlayers, fromBody))
	return r
}

// message is a pointer to M, where that is a protobuf message.
type message[M any] interface {
	*M
	proto.Message
}

// reader fills in a request from the body of a REST call, and the name in its path.
type reader[P proto.Message] func(request P, body []byte, name string) error

// unary serves a call over gRPC, and returns its handler for REST.
func unary[Q, A any, PQ message[Q], PA message[A]](r *routes, procedure string, do func(context.Context, PQ) (PA, error), read reader[PQ]) http.Handler {
	traced := func(ctx context.Context, request *Q) (*A, error) {
		r.traceCall(path.Base(procedure), PQ(request))
		answer, err := do(ctx, request)
		if err != nil {
			r.trace(path.Base(procedure) + " was refused: " + err.Error())
		}
		return answer, err
	}
	r.grpc.Handle(procedure, r.inTurn(connect.NewUnaryHandlerSimple(procedure, traced, agones.GRPCOptions())))
	return r.inTurn(http.HandlerFunc(func(w http.ResponseWriter, call *http.Request) {
		request := new(Q)
		var answer PA
		body, err := agones.ReadBody(w, call)
		if err == nil {
			err = read(request, body, call.PathValue("name"))
		}
		if err == nil {
			answer, err = traced(call.Context(), request)
		}
		agones.Answer(w, answer, err)
	}))
}

// byVerb chooses a handler by what follows the last colon of the path's name, as in players:addValue.
func byVerb(handlers map[string]http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for verb, handler := range handlers {
			if name, found := strings.CutSuffix(r.PathValue("name"), ":"+verb); found {
				r.SetPathValue("name", name)
				handler.ServeHTTP(w, r)
				return
			}
		}
		agones.NoSuchCall(w, r)
	})
}

func fromBody[P proto.Message](request P, body []byte, _ string) error {
	return agones.Unmarshal(body, request)
}

func nameFromPath(request *agones.Name, _ []byte, name string) error {
	request.Name = name
	return nil
}

func playerFromPath(request *agones.PlayerID, _ []byte, id string) error {
	request.PlayerID = id
	return nil
}

func readListValue(request *agones.ListValue, body []byte, name string) error {
	err := agones.Unmarshal(body, request)
	request.Name = name
	return err
}

func readCounterUpdate(request *agones.UpdateCounterRequest, body []byte, name string) error {
	request.CounterUpdateRequest = &agones.CounterUpdate{}
	err := agones.Unmarshal(body, request.CounterUpdateRequest)
	request.CounterUpdateRequest.Name = name
	return err
}

// readListUpdate makes the mask of the keys that the body has.
func readListUpdate(request *agones.UpdateListRequest, body []byte, name string) error {
	request.List, request.UpdateMask = &agones.List{}, &fieldmaskpb.FieldMask{}
	if err := agones.Unmarshal(body, request.List); err != nil {
		return err
	}
	request.List.Name = name
	var keys map[string]json.RawMessage
	err := json.Unmarshal(body, &keys)
	for _, key := range []string{"capacity", "values"} {
		// As everywhere in protobuf's JSON, null is the same as no key.
		if value := keys[key]; value != nil && string(value) != "null" {
			request.UpdateMask.Paths = append(request.UpdateMask.Paths, key)
		}
	}
	return err
}

func (l *Listener) trace(line string) {
	if l.config.Trace != nil {
		l.config.Trace(line)
	}
}

func (l *Listener) traceCall(name string, request proto.Message) {
	if l.config.Trace == nil {
		return
	}
	if arguments, _ := agones.Marshal(request); len(arguments) > len("{}") {
		name += fmt.Sprintf(" %.300s", arguments)
	}
	l.trace(name)
}
