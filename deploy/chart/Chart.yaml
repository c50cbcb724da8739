apiVersion: v2
name: pod-reaper
description: Gives pods a maximum lifetime, and replaces them by rollout restart or eviction
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
