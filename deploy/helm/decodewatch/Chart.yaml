apiVersion: v2
name: decodewatch
description: Keeps benchmarking LLM and speech endpoints, and says when structured-output decoding got slower
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
