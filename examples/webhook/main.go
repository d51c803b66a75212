// Webhook is an autoscaler's policy of one's own. It keeps half as many spare
// servers as there are matches, and at least two.
package main

import (
	"encoding/json"
	"flag"
	"log"
	"net/http"
	"time"

	"github.com/portd/portd/api"
)

const (
	fewestSpares = 2
	mostServers  = 100
)

func main() {
	listen := flag.String("listen", "127.0.0.1:8000", "`address` to listen on, which portd serve --webhook-allow must name")
	flag.Parse()
	http.HandleFunc("POST /scale", scale)
	server := http.Server{Addr: *listen, ReadTimeout: 10 * time.Second}
	log.Fatal(server.ListenAndServe())
}

func scale(w http.ResponseWriter, r *http.Request) {
	var review api.WebhookReview
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<20)).Decode(&review); err != nil || review.Request == nil {
		http.Error(w, "the body must be a review with a request", http.StatusBadRequest)
		return
	}
	matches := review.Request.Status.AllocatedReplicas
	replicas := min(matches+max(matches/2, fewestSpares), mostServers)
	review.Response = &api.WebhookResponse{UID: review.Request.UID, Scale: new(true), Replicas: &replicas}

	w.Header().Set("Content-Type", "application/json")
	if err := json.NewEncoder(w).Encode(review); err != nil {
		log.Print(err)
	}
}
