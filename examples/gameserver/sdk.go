package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"log"
	"net/http"
	"os"
	"time"
)

// sdkPort is empty unless the agent has --agones-sdk.
var sdkPort = os.Getenv("AGONES_SDK_HTTP_PORT")

// callSDK posts to the SDK's REST port. For a call about a list, it takes a value and returns the list.
func callSDK(path, value string) (values []string, _ error) {
	if sdkPort == "" {
		return nil, errors.New("the agent has no --agones-sdk")
	}
	request, err := json.Marshal(struct {
		Value string `json:"value,omitzero"`
	}{value})
	if err != nil {
		return nil, err
	}
	response, err := http.Post("http://127.0.0.1:"+sdkPort+path, "application/json", bytes.NewReader(request))
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var answer struct {
		Values  []string `json:"values"`
		Message string   `json:"message"`
	}
	err = json.NewDecoder(response.Body).Decode(&answer)
	if err == nil && response.StatusCode != http.StatusOK {
		err = errors.New(answer.Message)
	}
	return answer.Values, err
}

func sendPings() {
	for range time.Tick(2 * time.Second) {
		if _, err := callSDK("/health", ""); err != nil {
			log.Print(err)
		}
	}
}
