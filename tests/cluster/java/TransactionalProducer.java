import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/** Takes the brokers and a topic. Each line of input is a message, or one of BEGIN, COMMIT and ABORT. */
public class TransactionalProducer {
    public static void main(String[] args) throws Exception {
        Map<String, Object> settings = Map.of("bootstrap.servers", args[0], "transactional.id", args[1]);
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            producer.initTransactions();
            for (String line; (line = input.readLine()) != null; ) {
                switch (line) {
                    case "BEGIN" -> producer.beginTransaction();
                    case "COMMIT" -> producer.commitTransaction();
                    case "ABORT" -> {
                        // Without the flush, the aborted messages might never reach the log.
                        producer.flush();
                        producer.abortTransaction();
                    }
                    default -> producer.send(new ProducerRecord<>(args[1], "" + line.hashCode(), line));
                }
            }
        }
    }
}
