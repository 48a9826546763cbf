# decodewatch, Prometheus and Grafana on this machine's loopback address; the dashboards are at http://127.0.0.1:3000.
#
#   docker compose up --build                      the demo, on simulated servers
#   DECODEWATCH_COMMAND=run docker compose up      the servers in config/decodewatch.toml
name: decodewatch

services:
  decodewatch:
    build:
      context: ../..
      dockerfile: deploy/container/Dockerfile
    command: ${DECODEWATCH_COMMAND:-demo}
    environment:
      DECODEWATCH_CONFIG: /etc/decodewatch/decodewatch.toml
    extra_hosts: ["host.docker.internal:host-gateway"]
    ports: ["127.0.0.1:9847:9847"]
    volumes:
      # The folder, since a mounted file does not follow an editor that replaces it.
      - ./config:/etc/decodewatch:ro
      - decodewatch:/var/lib/decodewatch
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/rules.yml:/etc/prometheus/rules.yml:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /var/lib/grafana/decodewatch/decodewatch-fleet.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ../../grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ../../grafana/compose-datasource.yml:/etc/grafana/provisioning/datasources/decodewatch.yml:ro
      - ../../grafana/dashboards:/var/lib/grafana/decodewatch:ro
    restart: unless-stopped

volumes:
  decodewatch:
  prometheus:
