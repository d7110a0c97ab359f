# The daemon and an example client, which share only a tenant's folder. Build the image first, as the
# Containerfile says.
name: peercopy

x-confined: &confined
  image: peercopy
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  daemon:
    <<: *confined
    command: [--config, /etc/peercopy/peercopyd.toml]
    # It gives the tenant's folder to this group, so it must be a member.
    group_add: ["7071"]
    volumes:
      - ./compose:/etc/peercopy:ro
      - sockets:/run/tenants/default
    # The daemon takes its budget for host memory from this limit.
    mem_limit: 16g
    restart: always
    stop_grace_period: 15s
    # By CDI. With `gpus`, a `systemctl daemon-reload` can take them from the next worker.
    devices: [nvidia.com/gpu=all]
    # For `listen` and `metrics`, which are off. Adding a port later would cost the buffers.
    ports: ["7070:7070", "127.0.0.1:9464:9464"]

  client:
    <<: *confined
    profiles: [client]
    entrypoint: [peercopy]
    command: [status]
    user: "1000:1000"
    group_add: ["7071"]
    network_mode: none
    volumes:
      - sockets:/run/peercopy:ro
    healthcheck:
      disable: true
    depends_on:
      daemon:
        condition: service_healthy

volumes:
  sockets:
