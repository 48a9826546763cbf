apiVersion: v2
name: decodewatch
description: Keeps benchmarking LLM and speech endpoints, and says when structured-output decoding got slower
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.25.0-0"
