# One Qdrant server, for SemanticCache(url="http://localhost:6333", api_key=...).
#   QDRANT_API_KEY=... docker compose -f deploy/compose.yaml up -d
name: semcache  # or the volume would be shared with any other project that has a deploy/ folder
services:
  qdrant:
    image: qdrant/qdrant:v1.19.0
    restart: unless-stopped
    ports:
      # Loopback only: the cache holds questions and answers as text. Add TLS before opening it further.
      - "127.0.0.1:6333:6333"
    environment:
      QDRANT__SERVICE__API_KEY: ${QDRANT_API_KEY:?set QDRANT_API_KEY to a long random string}
      QDRANT__TELEMETRY_DISABLED: "true"
    volumes:
      - qdrant:/qdrant/storage

volumes:
  qdrant:
