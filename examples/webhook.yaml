# Replaces the autoscaler of lobby.yaml with one that asks ./webhook.
# It needs: portd serve --webhook-allow 127.0.0.1:8000
kind: Autoscaler
name: lobby
policy:
  type: Webhook
  webhook:
    url: http://127.0.0.1:8000/scale
sync:
  fixedInterval: {seconds: 2}
