FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags=-s -o /out/portd ./cmd/portd && mkdir /out/data

FROM scratch
# The authorities are for autoscalers' webhooks.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/portd /usr/bin/portd
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
ENV PORTD_DATA_DIR=/data PORTD_LISTEN=0.0.0.0:4770 PORTD_PEER_LISTEN=127.0.0.1:4771
VOLUME /data
EXPOSE 4770 4771
ENTRYPOINT ["/usr/bin/portd"]
CMD ["serve", "--token-file=/etc/portd/tokens", "--tls-cert=/etc/portd/api.pem", "--tls-key=/etc/portd/api.key"]
