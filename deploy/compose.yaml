# The daemon and an example client, which share only a tenant's folder. Build the image first, as the
# Containerfile says.
name: peercopy

x-confined: &confined
  image: peercopy
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  network_mode: none

services:
  daemon:
    <<: *confined
    command: [--config, /etc/peercopy/peercopyd.toml]
    # It gives the tenant's folder to this group, so it must be a member.
    group_add: ["7071"]
    volumes:
      - ./compose:/etc/peercopy:ro
      - sockets:/run/peercopy/default
    # The daemon takes its budget for host memory from this limit.
    mem_limit: 16g
    restart: always
    stop_grace_period: 15s
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]

  client:
    <<: *confined
    profiles: [client]
    entrypoint: [peercopy]
    command: [status]
    user: "1000:1000"
    group_add: ["7071"]
    volumes:
      - sockets:/run/peercopy:ro
    healthcheck:
      disable: true
    depends_on:
      daemon:
        condition: service_healthy

volumes:
  sockets:
