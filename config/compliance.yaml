# No pod in a namespace labelled mesh=enabled outlives its 30-day certificate.
policies:
  - name: mtls
    namespaceSelector: mesh=enabled
    # For pods that state no lifetime.
    lifetime: 29d
    # A cap on what pods state. It also covers a pod whose annotation is invalid.
    maxLifetime: 29d
    # The rollout should be over by the deadline, and not begin at it.
    leadTime: 12h
    jitter: 6h
    # A pod that is still blocked on day 29.5 is deleted. Remove this to prefer an expired certificate to that.
    forceAfter: 12h
    windows:
      - {days: [Mon, Tue, Wed, Thu], start: "02:00", end: "05:00", timeZone: Europe/Berlin}
